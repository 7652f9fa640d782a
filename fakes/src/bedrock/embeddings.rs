//! InvokeModel for the embedding models of Amazon and Cohere, each in its own format.

use std::sync::Arc;

use serde_json::Value;

use super::{Bedrock, errors, model_of, with_metrics};
use crate::model::embedding::{Input, answer, embed, list, numbers};
use crate::model::{Node, Refusal, Routed, body_of, items};
use crate::{Answer, Api};

#[derive(Clone, Copy)]
enum Family {
    Titan,
    Cohere,
    Nova,
}

/// The family of a model, and the length of its vectors.
fn family(model: &str) -> Option<(Family, usize)> {
    let known = [
        ("titan-embed-text-v1", Family::Titan, 1536),
        ("titan-embed-g1", Family::Titan, 1536),
        ("titan-embed", Family::Titan, 1024),
        ("cohere.embed-v4", Family::Cohere, 1536),
        ("cohere.embed", Family::Cohere, 1024),
        ("multimodal-embeddings", Family::Nova, 3072),
    ];
    let (_, family, dimensions) = known.into_iter().find(|(name, ..)| model.contains(name))?;
    Some((family, dimensions))
}

pub(super) fn is_served(model: &str) -> bool {
    family(model).is_some()
}

pub(super) fn serve(bedrock: &Arc<Bedrock>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (view, model) = (call.view, model_of(call));
    bedrock.admit(view, &model, false)?;
    let (family, usual) = family(&model).ok_or("The provided model identifier is invalid.")?;
    let contract = bedrock.core.contract(Api::Converse);
    let (inputs, asked) = contract.read(view, |body| read(&body, family), errors::misshapen)?;
    let vectors = embed(&inputs, asked, usual)?;
    let tokens = inputs.iter().map(Input::tokens).sum();
    let first = vectors.first().map_or("[]".into(), |vector| numbers(vector));
    let body = body_of(view);
    let mut types = items(&body["embedding_types"]).iter().chain(items(&body["embeddingTypes"]));
    if types.any(|kind| kind != "float") {
        return Err("backlot: this fake has only `float` embeddings.".into());
    }
    let json = match family {
        Family::Titan => format!(
            r#"{{"embedding":{first},"embeddingsByType":{{"float":{first}}},"inputTextTokenCount":{tokens}}}"#
        ),
        Family::Nova => {
            format!(r#"{{"embeddings":[{{"embeddingType":"TEXT","embedding":{first}}}]}}"#)
        }
        Family::Cohere => cohere(&bedrock.core.issued.id(), body, &vectors),
    };
    Ok(with_metrics(answer(json), tokens))
}

/// An image stands for the words of its encoding, so it is near only to itself.
fn read(body: &Node<'_, '_>, family: Family) -> (Vec<Input>, Option<i64>) {
    let text = |node: Node<'_, '_>| Input::Text(node.string());
    let either = |first: &str, second: &str| match body.get(second) {
        node if node.exists() && !body.get(first).exists() => node,
        _ => body.need(first),
    };
    match family {
        Family::Titan => {
            let of_images = body.get("embeddingConfig").get("outputEmbeddingLength").integer();
            let asked = body.get("dimensions").integer().or(of_images);
            (vec![text(either("inputText", "inputImage").filled())], asked)
        }
        Family::Cohere => {
            let is_mixed = body.get("inputs").exists();
            let inputs = match is_mixed {
                true => body.get("inputs").items().map(|node| whole(&node)).collect(),
                false => either("texts", "images").filled().items().map(text).collect(),
            };
            (inputs, body.get("output_dimension").integer())
        }
        Family::Nova => {
            let parameters = body.need("singleEmbeddingParams");
            let words = parameters.get("text").get("value");
            let input = if words.exists() { text(words) } else { whole(&parameters) };
            (vec![input], parameters.get("embeddingDimension").integer())
        }
    }
}

fn whole(node: &Node<'_, '_>) -> Input {
    Input::Text(node.value.map(Value::to_string).unwrap_or_default())
}

fn cohere(id: &str, body: &Value, vectors: &[Vec<f32>]) -> String {
    let all = list(vectors.iter().map(|vector| numbers(vector)));
    let (kind, embeddings) = match body["embedding_types"].is_array() {
        true => ("embeddings_by_type", format!(r#"{{"float":{all}}}"#)),
        false => ("embeddings_floats", all),
    };
    let texts = Value::from(items(&body["texts"]).to_vec());
    format!(r#"{{"id":"{id}","response_type":"{kind}","texts":{texts},"embeddings":{embeddings}}}"#)
}
