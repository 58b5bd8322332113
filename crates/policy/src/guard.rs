//! The guard: a pure decision.

use std::str::FromStr;

use autopilot_core::Invalid;
use autopilot_core::text::excerpt;

/// What the guard asks under [`McpPolicy::Prompt`].
pub const QUESTION: &str = "MCP server unavailable — continue without run tracking?";

/// What to do when a run can't be tracked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum McpPolicy {
    /// Abort.
    Required,
    /// Go on, with a notice.
    Optional,
    /// Ask.
    #[default]
    Prompt,
}

/// Reads a policy in any letter case.
impl FromStr for McpPolicy {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let named = |policy: &Self| policy.to_string().eq_ignore_ascii_case(text.trim());
        [Self::Required, Self::Optional, Self::Prompt].into_iter().find(named).ok_or_else(|| {
            Invalid(format!(
                "`{}` is not an MCP policy: use required, optional or prompt",
                excerpt(text)
            ))
        })
    }
}

/// Whether the run can be tracked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// It can.
    Available,
    /// Nothing is configured, the tower doesn't answer, or it lacks the tool.
    Unavailable,
}

/// What the user says to [`QUESTION`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// The question has not been put.
    NotAsked,
    /// There is no terminal, and no client that can ask.
    NobodyToAsk,
    /// Go on. `--without-mcp` says so in advance.
    Yes,
    /// Stop.
    No,
}

/// What happens to the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It starts, tracked, and nothing is said.
    Track,
    /// It starts untracked, with a notice.
    GoUntracked,
    /// Put [`QUESTION`], then decide again.
    Ask,
    /// Nothing is created.
    Abort(Abort),
}

/// Why the guard stopped a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abort {
    /// The policy allows no untracked run.
    Required,
    /// The user said no.
    Declined,
    /// The policy is to ask, and nobody can be asked.
    NobodyToAsk,
}

/// The guard.
pub fn decide(policy: McpPolicy, probe: Probe, answer: Answer) -> Verdict {
    match (probe, policy, answer) {
        (Probe::Available, ..) => Verdict::Track,
        (_, McpPolicy::Required, _) => Verdict::Abort(Abort::Required),
        (_, McpPolicy::Optional, _) | (_, McpPolicy::Prompt, Answer::Yes) => Verdict::GoUntracked,
        (_, McpPolicy::Prompt, Answer::NotAsked) => Verdict::Ask,
        (_, McpPolicy::Prompt, Answer::No) => Verdict::Abort(Abort::Declined),
        (_, McpPolicy::Prompt, Answer::NobodyToAsk) => Verdict::Abort(Abort::NobodyToAsk),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_consent_or_the_optional_policy_lets_a_run_go_untracked() {
        for policy in [McpPolicy::Required, McpPolicy::Optional, McpPolicy::Prompt] {
            for answer in [Answer::NotAsked, Answer::NobodyToAsk, Answer::Yes, Answer::No] {
                assert_eq!(decide(policy, Probe::Available, answer), Verdict::Track);
                assert_eq!(
                    decide(policy, Probe::Unavailable, answer) == Verdict::GoUntracked,
                    policy == McpPolicy::Optional
                        || (policy, answer) == (McpPolicy::Prompt, Answer::Yes)
                );
            }
        }
    }
}
