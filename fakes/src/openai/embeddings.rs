//! `/embeddings`, which Google serves too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::model::embedding::{Input, answer, embed, list, numbers};
use crate::model::{Contract, Node, Refusal};
use crate::{Answer, Rule};

const MOST_INPUTS: usize = 2048;

pub(crate) struct Request {
    pub model: String,
    inputs: Vec<Input>,
    dimensions: Option<i64>,
    is_base64: bool,
}

pub(crate) fn read(body: &Node<'_, '_>, deployment: Option<&str>) -> Request {
    let model = deployment.map_or_else(|| body.need("model").string(), Into::into);
    let input = body.need("input");
    let one = |node: &Node<'_, '_>| match node.if_text() {
        Some(text) => Input::Text(text.into()),
        None => Input::Tokens(node.items().filter_map(|token| token.integer()).collect()),
    };
    let is_single = input.value.is_some_and(|value| value.is_string() || value[0].is_number());
    let inputs = match is_single {
        true => vec![one(&input)],
        false => input.filled().items().map(|node| one(&node)).collect(),
    };
    Request {
        model,
        inputs,
        dimensions: body.get("dimensions").integer(),
        is_base64: body.get("encoding_format").one_of(&["float", "base64"]) == "base64",
    }
}

pub(super) fn check(contract: Contract<'_>, request: &Request) -> Result<(), Refusal> {
    contract.check(Rule::EmbeddingDimensions, || {
        request.dimensions.and(Some("This model does not support specifying dimensions."))
    })?;
    contract.check(Rule::EmbeddingInput, || {
        let is_empty = |input: &Input| matches!(input, Input::Text(text) if text.is_empty());
        let message = match request.inputs.iter().position(is_empty) {
            Some(index) => format!("Invalid 'input[{index}]': input cannot be an empty string."),
            None if request.inputs.len() <= MOST_INPUTS => return None,
            None => format!("Invalid 'input': array length must be {MOST_INPUTS} or less."),
        };
        Some(Refusal::from(message).param("input"))
    })
}

pub(crate) fn write(request: &Request) -> Result<Answer, Refusal> {
    let usual = match &request.model {
        model if model.contains("3-large") || model.contains("gemini-embedding") => 3072,
        model if model.contains("text-embedding-00") => 768,
        _ => 1536,
    };
    let vectors = embed(&request.inputs, request.dimensions, usual)?;
    let data = list(vectors.iter().enumerate().map(|(index, vector)| {
        let embedding = if request.is_base64 { packed(vector) } else { numbers(vector) };
        format!(r#"{{"object":"embedding","index":{index},"embedding":{embedding}}}"#)
    }));
    let tokens: u64 = request.inputs.iter().map(Input::tokens).sum();
    let usage = format!(r#"{{"prompt_tokens":{tokens},"total_tokens":{tokens}}}"#);
    let model = Value::from(request.model.as_str());
    Ok(answer(format!(r#"{{"object":"list","data":{data},"model":{model},"usage":{usage}}}"#)))
}

fn packed(vector: &[f32]) -> String {
    let bytes: Vec<u8> = vector.iter().flat_map(|number| number.to_le_bytes()).collect();
    format!("\"{}\"", STANDARD.encode(bytes))
}
