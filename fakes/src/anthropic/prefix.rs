//! Newer models bind each thinking block to all that came before it.
//!
//! Anthropic does not say exactly what it compares. This compares less than it could: the words
//! of the system prompt and of the messages, the ids of calls, and the names of the tools.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::Rule;
use crate::model::{Completion, Content, Contract, Issued, Refusal, items};

/// Notes what the thinking in an answer came after.
pub(super) fn bind(issued: &Issued, body: &Value, completion: &Completion) {
    for block in &completion.blocks {
        if let Content::Reasoning { signature } = &block.content
            && let Some(prefix) = prefixes(body).and_then(|mut all| all.pop())
        {
            issued.note(("bound", signature.as_str()));
            issued.note(("bound", signature.as_str(), prefix));
        }
    }
}

pub(super) fn check(contract: Contract<'_>, body: &Value) -> Result<(), Refusal> {
    let issued = &contract.core.issued;
    contract.check(Rule::ThinkingPrefix, || {
        if body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block" {
            return None;
        }
        let mut messages = items(&body["messages"]).iter().zip(prefixes(body)?).enumerate();
        messages.find_map(|(at, (message, prefix))| {
            let is_moved = |block: &Value| {
                block["signature"].as_str().is_some_and(|signature| {
                    issued.knows(("bound", signature))
                        && !issued.knows(("bound", signature, prefix))
                })
            };
            let index = items(&message["content"]).iter().position(is_moved)?;
            let message = format!(
                "messages.{at}.content.{index}: Invalid `signature` in `thinking` block. The block \
                 is bound to a different conversation. Remove the block, or set \
                 `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
            );
            let note = "the system prompt, the tools or an earlier message changed since";
            Some(Refusal::from(message).noting(note))
        })
    })
}

/// For each message, and last for the answer, a digest of all up to the user's latest words.
/// `None` if the server holds or has summarised a part of the history.
fn prefixes(body: &Value) -> Option<Vec<u64>> {
    let messages = items(&body["messages"]);
    let mut blocks = messages.iter().flat_map(|message| items(&message["content"]));
    if body["thread"]["type"] == "continue" || blocks.any(|block| block["type"] == "compaction") {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    let loaded = items(&body["tools"]).iter().filter(|tool| tool["defer_loading"] != true);
    let mut names: Vec<_> = loaded.map(|tool| tool["name"].as_str()).collect();
    names.sort_unstable();
    names.hash(&mut hasher);
    absorb(&mut hasher, &body["system"]);
    let mut digests = vec![hasher.finish()];
    for message in messages {
        if message["role"] != "system" {
            absorb(&mut hasher, &message["content"]);
        }
        let unchanged = digests.last().copied().filter(|_| message["role"] != "user");
        digests.push(unchanged.unwrap_or(hasher.finish()));
    }
    Some(digests)
}

fn absorb(hasher: &mut DefaultHasher, content: &Value) {
    let of_blocks = items(content).iter().filter_map(|block| {
        block["text"].as_str().or(block["id"].as_str()).or(block["tool_use_id"].as_str())
    });
    // Claude Code's first block differs with each request, and is not part of the prompt.
    let is_prompt = |text: &&str| !text.starts_with("x-anthropic-billing-header");
    let texts = content.as_str().into_iter().chain(of_blocks).filter(is_prompt);
    texts.flat_map(str::split_whitespace).for_each(|word| hasher.write(word.as_bytes()));
}
