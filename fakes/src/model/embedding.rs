//! Embeddings that need no script: unit vectors in which texts that share words lie nearer.

use std::collections::BTreeMap;

use http::StatusCode;
use sha2::{Digest, Sha256};

use super::{Refusal, estimate_tokens};
use crate::{Answer, ErrorKind};

const MOST_DIMENSIONS: usize = 8192;
/// OpenAI's largest answer, 2,048 vectors of 3,072 numbers, fits.
const MOST_NUMBERS: usize = 1 << 23;
/// Short words are the common ones, so a word weighs as much as it has letters, up to this.
const HEAVIEST: usize = 7;

/// What one vector is made from.
pub(crate) enum Input {
    Text(String),
    Tokens(Vec<i64>),
}

impl Input {
    pub fn tokens(&self) -> u64 {
        match self {
            Self::Text(text) => estimate_tokens(text.len()),
            Self::Tokens(tokens) => tokens.len() as u64,
        }
    }

    /// Each word with its weight. Saying a word twice does not double that.
    fn weights(&self) -> BTreeMap<String, f32> {
        let mut squares = BTreeMap::new();
        let mut count = |word: String, weight: usize| {
            *squares.entry(word).or_insert(0.0_f32) += (weight * weight) as f32;
        };
        match self {
            Self::Tokens(tokens) => tokens.iter().for_each(|token| count(format!("#{token}"), 1)),
            Self::Text(text) => {
                // Chinese and Japanese have no spaces, so there each character is a word.
                let is_word = |c: char| ('\u{3040}'..='\u{9fff}').contains(&c);
                text.matches(is_word).for_each(|word| count(word.into(), HEAVIEST));
                let words = text.split(|c: char| !c.is_alphanumeric() || is_word(c));
                for word in words.filter(|word| !word.is_empty()) {
                    count(word.to_lowercase(), word.chars().count().min(HEAVIEST));
                }
                if squares.is_empty() {
                    squares.insert(text.clone(), 1.0);
                }
            }
        }
        squares.into_iter().map(|(word, square)| (word, square.sqrt())).collect()
    }

    /// A word's digest picks eight places and a sign for each, so two words rarely share many.
    fn vector(&self, dimensions: usize) -> Vec<f32> {
        let mut vector = vec![0.0_f32; dimensions];
        for (word, weight) in self.weights() {
            for bytes in Sha256::digest(word.as_bytes()).chunks(4) {
                let bits = bytes.iter().fold(0, |bits, byte| (bits << 8) | usize::from(*byte));
                vector[(bits >> 1) % dimensions] += if bits & 1 == 0 { weight } else { -weight };
            }
        }
        let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt();
        if length > 0.0 {
            vector.iter_mut().for_each(|number| *number /= length);
        } else {
            vector[0] = 1.0;
        }
        vector
    }
}

/// One vector for each input, of the `asked` length or else of the model's `usual` one.
pub(crate) fn embed(
    inputs: &[Input],
    asked: Option<i64>,
    usual: usize,
) -> Result<Vec<Vec<f32>>, Refusal> {
    let dimensions = asked.map_or(Ok(usual), usize::try_from).unwrap_or(0);
    if !(1..=MOST_DIMENSIONS).contains(&dimensions) {
        return Err(format!("The dimensions must be from 1 to {MOST_DIMENSIONS}.").into());
    }
    if inputs.len().saturating_mul(dimensions) > MOST_NUMBERS {
        let message = format!("backlot: an answer has {MOST_NUMBERS} numbers at most.");
        return Err(Refusal::new(ErrorKind::TooLarge, message));
    }
    Ok(inputs.iter().map(|input| input.vector(dimensions)).collect())
}

/// A vector as JSON. Answers are put together as text, since a `Value` for each number would
/// take twenty times the memory.
pub(crate) fn numbers(vector: &[f32]) -> String {
    serde_json::to_string(vector).unwrap_or_default()
}

pub(crate) fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

pub(crate) fn answer(json: String) -> Answer {
    Answer::whole(StatusCode::OK, "application/json", json)
}
