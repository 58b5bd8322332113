//! An agent's session, as its hooks see it: its todo list, and what that adds to a checkpoint.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::shorten;
use crate::{State, StateList};

/// The longest todo, in characters.
const MAX_TODO: usize = 600;

/// The most changed files that a state lists.
const MAX_FILES: usize = 50;

/// A change that the agent made to its todo list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoChange {
    /// The whole list, anew.
    List(Vec<Todo>),
    /// One task, made or changed.
    Task {
        /// The agent's id for it.
        id: String,
        /// Its new text.
        text: Option<String>,
        /// Whether it is now still to do.
        open: Option<bool>,
    },
}

impl TodoChange {
    /// The change that a call of one of Claude Code's tools made, if it is a todo tool.
    pub fn of_tool(tool: &str, input: &Value, response: &Value) -> Option<Self> {
        let text = |value: &Value| Some(shorten(value.as_str()?, MAX_TODO).into_owned());
        let open = |item: &Value| {
            item["status"].as_str().map(|status| !matches!(status, "completed" | "deleted"))
        };
        let task = |id: &Value| {
            let id =
                text(id).or(id.as_u64().map(|id| id.to_string())).or(text(&input["subject"]))?;
            Some(Self::Task { id, text: text(&input["subject"]), open: open(input) })
        };
        let todo = |item: &Value| {
            Some(Todo { id: None, text: text(&item["content"])?, open: open(item).unwrap_or(true) })
        };
        match tool {
            "TodoWrite" => {
                Some(Self::List(input["todos"].as_array()?.iter().filter_map(todo).collect()))
            }
            "TaskCreate" => task(&response["task"]["id"]),
            "TaskUpdate" => task(&input["taskId"]),
            _ => None,
        }
    }
}

/// An item that is or was on the agent's todo list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    id: Option<String>,
    text: String,
    /// Whether it is still to do. One that isn't is kept, to be taken off a checkpoint's list.
    pub open: bool,
}

/// What is known of a session without asking its agent.
#[derive(Debug, Clone, Default)]
pub struct Known {
    /// The agent's todo list.
    pub todos: Vec<Todo>,
    /// The git branch.
    pub branch: Option<String>,
    /// The files that differ from the commit, if git could say.
    pub changed_files: Option<Vec<String>>,
}

impl Known {
    /// Applies a change to the todo list.
    pub fn change(&mut self, change: TodoChange) {
        match change {
            TodoChange::List(mut list) => {
                self.todos.retain(|old| list.iter().all(|new| new.text != old.text));
                self.todos.iter_mut().for_each(|dropped| dropped.open = false);
                self.todos.append(&mut list);
            }
            TodoChange::Task { id, text, open } => {
                let old = self.todos.iter_mut().find(|todo| todo.id.as_ref() == Some(&id));
                let old = old.map(|old| {
                    old.id = None;
                    (old.text.clone(), std::mem::take(&mut old.open))
                });
                let open = open.or(old.as_ref().map(|old| old.1)).unwrap_or(true);
                if let Some(text) = text.or(old.map(|old| old.0)) {
                    let todo = Todo { id: Some(id), text, open };
                    match self.todos.iter_mut().find(|it| it.id.is_none() && it.text == todo.text) {
                        Some(same) => *same = todo,
                        None => self.todos.push(todo),
                    }
                }
            }
        }
    }

    /// `state` with this added, or `None` if that would change nothing or outgrow a state.
    ///
    /// All that `state` holds stays, but for todos that the agent has closed and an older list of files.
    pub fn added_to(&self, state: &State) -> Option<State> {
        let mut fields = state.fields().clone();
        let saved = state.items(StateList::Todos);
        let mut todos = saved.clone();
        for todo in self.todos.iter().filter(|todo| !todo.open) {
            if !self.todos.iter().any(|other| other.open && other.text == todo.text) {
                todos.retain(|item| *item != todo.text);
            }
        }
        for todo in self.todos.iter().filter(|todo| todo.open) {
            if todos.iter().all(|item| *item != todo.text) {
                todos.push(todo.text.as_str().into());
            }
        }
        if todos != saved {
            fields.insert(StateList::Todos.key().into(), todos.into());
        }
        if let Some(files) = &self.changed_files
            && (!files.is_empty() || fields.contains_key("changed_files"))
        {
            let more = files.len().checked_sub(MAX_FILES).filter(|&more| more > 0);
            let more = more.map(|more| format!("… and {more} more"));
            fields.insert(
                "changed_files".into(),
                files.iter().take(MAX_FILES).cloned().chain(more).collect(),
            );
        }
        if fields == *state.fields() {
            return None;
        }
        fields.extend(self.branch.clone().map(|branch| ("branch".into(), branch.into())));
        fields.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_renamed_task_replaces_its_old_text_and_keeps_the_users_todos() {
        let mut known = Known::default();
        for (tool, input) in [
            ("TaskCreate", json!({"subject": "Draft"})),
            ("TaskUpdate", json!({"taskId": "1", "status": "in_progress"})),
            ("TaskUpdate", json!({"taskId": "1", "subject": "Final"})),
            ("TaskUpdate", json!({"taskId": "9", "status": "completed"})),
        ] {
            known.change(TodoChange::of_tool(tool, &input, &json!({"task": {"id": "1"}})).unwrap());
        }
        let state =
            known.added_to(&json!({"todos": [{"own": 1}, "Draft"]}).try_into().unwrap()).unwrap();
        assert_eq!(state.fields()["todos"], json!([{"own": 1}, "Final"]));
        assert_eq!(known.added_to(&state), None);
    }
}
