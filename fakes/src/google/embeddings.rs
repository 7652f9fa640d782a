//! `embedContent` and `batchEmbedContents`, and Vertex's `predict` on an embedding model.

use serde_json::Value;

use super::errors;
use crate::model::embedding::{Input, answer, embed, list, numbers};
use crate::model::{Core, Node, Refusal, Routed};
use crate::openai::embeddings as openai;
use crate::{Answer, Api, RequestView, Rule};

#[derive(Clone, Copy, PartialEq)]
enum Method {
    One,
    Batch,
    Predict,
}

pub(super) fn serve(core: &Core, api: Api, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (view, model) = (call.view, call.part("model"));
    let method = match &view.path {
        path if path.ends_with("predict") => Method::Predict,
        path if path.ends_with("batchEmbedContents") => Method::Batch,
        _ => Method::One,
    };
    let contract = core.contract(api).about(model, core.is_own_host(view));
    contract.check_model(model, || errors::unknown_model(model))?;
    let (inputs, asked) = contract.read(view, |body| read(&body, method), errors::misshapen)?;
    contract.check(Rule::EmbeddingInput, || match (api, method, inputs.len()) {
        (Api::Gemini, Method::Batch, 101..) => {
            Some("* BatchEmbedContentsRequest.requests: at most 100 requests can be in one batch")
        }
        (_, Method::Predict, 251..) => {
            Some("Unable to submit request because it included too many instances.")
        }
        _ => None,
    })?;
    let usual = if model.contains("gemini-embedding") { 3072 } else { 768 };
    let vectors = embed(&inputs, asked, usual)?;
    let mut entries = vectors.iter().zip(&inputs).map(|(vector, input)| {
        let (values, tokens) = (numbers(vector), input.tokens());
        let statistics = format!(r#"{{"token_count":{tokens},"truncated":false}}"#);
        match method {
            Method::Predict => {
                format!(r#"{{"embeddings":{{"values":{values},"statistics":{statistics}}}}}"#)
            }
            _ => format!(r#"{{"values":{values}}}"#),
        }
    });
    Ok(answer(match method {
        Method::One => format!(r#"{{"embedding":{}}}"#, entries.next().unwrap_or_default()),
        Method::Batch => format!(r#"{{"embeddings":{}}}"#, list(entries)),
        Method::Predict => format!(r#"{{"predictions":{}}}"#, list(entries)),
    }))
}

fn read(body: &Node<'_, '_>, method: Method) -> (Vec<Input>, Option<i64>) {
    let requests = match method {
        Method::One => vec![body.clone()],
        Method::Batch => body.need("requests").filled().repeated(),
        Method::Predict => body.need("instances").filled().repeated(),
    };
    let first = requests.first().unwrap_or(body);
    let holders = [first.clone(), first.get("embedContentConfig"), body.get("parameters")];
    let asked = holders.iter().find_map(|holder| holder.get("outputDimensionality").integer());
    let input = |request: &Node<'_, '_>| match method {
        Method::Predict => request.need("content").string(),
        _ => {
            let parts = request.need("content").need("parts").filled().repeated();
            parts.iter().map(words).collect::<Vec<_>>().join(" ")
        }
    };
    (requests.iter().map(input).map(Input::Text).collect(), asked)
}

/// A part that is no text stands for the words of its JSON.
fn words(part: &Node<'_, '_>) -> String {
    let json = || part.value.map(Value::to_string).unwrap_or_default();
    part.get("text").text().map_or_else(json, Into::into)
}

pub(super) fn serve_as_openai(core: &Core, view: &RequestView) -> Result<Answer, Refusal> {
    let contract = core.contract(Api::GoogleChat);
    let request = contract.read(view, |body| openai::read(&body, None), errors::misshapen)?;
    let model = request.model.rsplit('/').next().unwrap_or_default();
    contract.check_model(model, || errors::unknown_model(model))?;
    openai::write(&request)
}
