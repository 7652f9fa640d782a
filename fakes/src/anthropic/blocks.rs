//! The rules on cache marks and images, which can stand in any block of a request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::Rule;
use crate::model::{Contract, Refusal, items};

const MOST_MARKS: usize = 4;

/// Each media type, with how its files start.
const IMAGES: [(&str, &[u8]); 4] = [
    ("image/jpeg", b"\xff\xd8\xff"),
    ("image/png", b"\x89PNG"),
    ("image/gif", b"GIF8"),
    ("image/webp", b"RIFF"),
];

pub(super) fn check(contract: Contract<'_>, body: &Value) -> Result<(), Refusal> {
    let marks = || blocks(body).filter(|(_, block)| block["cache_control"].is_object());
    contract.check(Rule::CacheMarks, || {
        let found = marks().count();
        (found > MOST_MARKS).then(|| {
            format!(
                "A maximum of {MOST_MARKS} blocks with cache_control may be provided. Found \
                 {found}."
            )
        })
    })?;
    contract.check(Rule::CacheOrder, || {
        let is_long = |(_, block): &(String, &Value)| block["cache_control"]["ttl"] == "1h";
        let (place, _) = marks().skip_while(is_long).find(is_long)?;
        Some(format!(
            "{place}.cache_control.ttl: a ttl='1h' cache_control block must not come after a \
             ttl='5m' cache_control block. Note that blocks are processed in the following order: \
             `tools`, `system`, `messages`."
        ))
    })?;
    contract.check(Rule::ImageType, || {
        blocks(body).find_map(|(place, block)| {
            let mut inner = placed(format!("{place}.tool_result.content"), &block["content"]);
            let flaw = |(place, block): (String, &Value)| {
                Some(format!("{place}.image.source.base64{}", image_flaw(block)?))
            };
            flaw((place, block)).or_else(|| inner.find_map(flaw))
        })
    })
}

/// The tools, the system prompt and the content of each message, in the order of the cache.
fn blocks(body: &Value) -> impl Iterator<Item = (String, &Value)> {
    let messages = placed("messages".into(), &body["messages"]);
    let content =
        messages.flat_map(|(place, message)| placed(place + ".content", &message["content"]));
    let opening = ["tools", "system"].into_iter().flat_map(|key| placed(key.into(), &body[key]));
    opening.chain(content)
}

fn placed(place: String, list: &Value) -> impl Iterator<Item = (String, &Value)> {
    items(list).iter().enumerate().map(move |(index, item)| (format!("{place}.{index}"), item))
}

/// Data that is no image at all passes, since tests often send a placeholder.
fn image_flaw(block: &Value) -> Option<String> {
    let source = Some(&block["source"]).filter(|_| block["type"] == "image")?;
    let claimed = source["media_type"].as_str()?;
    if IMAGES.iter().all(|(name, _)| *name != claimed) {
        let types = "'image/jpeg', 'image/png', 'image/gif' or 'image/webp'";
        return Some(format!(".media_type: Input should be {types}"));
    }
    let start = STANDARD.decode(source["data"].as_str()?.get(..8)?).ok()?;
    let (found, _) = IMAGES.iter().find(|(_, magic)| start.starts_with(magic))?;
    (*found != claimed).then(|| {
        format!(
            ": The image was specified using the {claimed} media type, but the image appears to \
             be a {found} image"
        )
    })
}
