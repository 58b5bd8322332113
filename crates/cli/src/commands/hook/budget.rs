//! A session against the budget that the user has set.

use autopilot_core::{Budget, BudgetLevel, ExecutionId};

use super::event::Kind;
use super::notes::Note;
use super::session::Session;
use crate::error::CliResult;

impl Session<'_> {
    /// Warns once of each limit that is reached, and stops the agent at the last.
    pub(super) async fn check(&mut self, budget: &Budget) -> CliResult {
        if self.is_offline() {
            self.answer.notices.push("The budget can't be checked without the tower.".into());
            return Ok(());
        }
        let project = self.backend.registered().await?;
        let flight = self.backend.store.execution_start(project).await?;
        let notes = self.notes()?;
        // The first flight that a session meets covers all of it, even replies from before it was opened.
        let first = notes.get::<ExecutionId>(Note::Flight)?;
        if first.is_none() {
            notes.put(Note::Flight, flight.id)?;
        }
        let began =
            notes.get(Note::Began)?.filter(|_| first.is_none_or(|first| first == flight.id));
        let since = began.map_or(flight.started_at, |at| flight.started_at.min(at));
        let spent = self.backend.spent_since(self.ctx, project, Some(since)).await?;
        let reached = budget.check(&spent);
        let unpriced = spent.unpriced.first().filter(|_| budget.max_cost.is_some());

        let stops = matches!(self.event.kind, Kind::UserPromptSubmit | Kind::PostToolUse);
        let (subject, message) = match (reached, unpriced) {
            (Some(reached), _) if reached.level == BudgetLevel::Stop => {
                let message = format!(
                    "Budget reached: {reached}. To go on, raise the limit under `budget:` in .autopilot/config.yaml, or start a new flight with `autopilot takeoff --new-flight`."
                );
                if stops {
                    self.answer.stop = Some(format!("Autopilot: {message}"));
                    let saved = self.save().await;
                    self.attempt("No checkpoint was saved", saved);
                    return Ok(());
                }
                (reached.limit, message)
            }
            (Some(reached), _) => {
                (reached.limit.clone(), format!("Budget {}: {reached}.", reached.level))
            }
            (None, Some(unpriced)) => (
                unpriced.model.to_string(),
                format!(
                    "The model {} has no price, so the budget counts its tokens only. Add it under `prices:` in config.yaml.",
                    unpriced.model
                ),
            ),
            (None, None) => return Ok(()),
        };
        let subject = format!("{} {subject}", flight.id);
        // A warning is given once, so it is kept for the main conversation.
        if self.event.kind != Kind::SubagentStop
            && notes.get(Note::Warned)?.as_ref() != Some(&subject)
        {
            notes.put(Note::Warned, subject)?;
            self.answer.notices.push(message);
        }
        Ok(())
    }
}
