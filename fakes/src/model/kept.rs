//! What a vendor's server keeps for a client, which names it later by its id.

use std::sync::Arc;

use serde_json::Value;

use super::{Completion, Conversation, MOST_TOOLS, Part, Recent, Role, Tool, Turn};

/// An entry is `None` once it was deleted, or lost in a restart.
#[derive(Default)]
pub(crate) struct Kept {
    /// Answers that can be fetched again.
    pub documents: Recent<Option<Arc<Value>>>,
    pub threads: Recent<Option<Arc<Thread>>>,
}

/// As much of a conversation on the server as is needed to judge the request that continues it.
#[derive(Default)]
pub(crate) struct Thread {
    pub tools: Vec<Tool>,
    /// The ids of the calls in the last answer.
    pub open_calls: Vec<String>,
    /// The ids of earlier calls that can still get results.
    pub running_calls: Vec<String>,
}

impl Kept {
    pub fn document(&self, id: &str) -> Option<Arc<Value>> {
        self.documents.get(id).flatten()
    }

    pub fn thread(&self, id: &str) -> Option<Arc<Thread>> {
        self.threads.get(id).flatten()
    }

    /// Whether there was such a document.
    pub fn delete(&self, id: &str) -> bool {
        let existed = self.document(id).is_some();
        if existed {
            self.documents.insert(id.into(), None);
            self.threads.insert(id.into(), None);
        }
        existed
    }

    pub fn forget(&self) {
        self.documents.update_all(|document| *document = None);
        self.threads.update_all(|thread| *thread = None);
    }
}

impl Thread {
    pub fn after(conversation: &Conversation, completion: &Completion) -> Self {
        Self {
            tools: conversation.tools.iter().take(MOST_TOOLS).map(Tool::outline).collect(),
            open_calls: completion.calls().map(|call| call.id.clone()).collect(),
            running_calls: Vec::new(),
        }
    }

    /// The last answer as a turn, if it made calls that the next request must answer.
    pub fn open_turn(&self) -> Option<Turn> {
        let call =
            |id: &String| Part::Call { id: id.clone(), name: String::new(), signature: None };
        let parts: Vec<_> = self.open_calls.iter().map(call).collect();
        (!parts.is_empty()).then_some(Turn { index: 0, role: Role::Assistant, parts })
    }
}
