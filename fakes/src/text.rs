//! Cutting text into the deltas of a stream.

/// A long text is sent in larger deltas, so that `sweep` has a modest number of points to try.
const MOST_DELTAS: usize = 16;

/// Cuts before words, or in the middle of a single word, so that any text of two characters or
/// more comes in at least two deltas.
pub fn deltas(text: &str) -> Vec<&str> {
    let starts = text.match_indices(' ').map(|(at, _)| at);
    let mut cuts: Vec<usize> = starts.filter(|at| *at > 0).collect();
    if cuts.is_empty() {
        let middle = text.char_indices().nth(text.chars().count() / 2);
        cuts.extend(middle.map(|(at, _)| at).filter(|at| *at > 0));
    }
    let stride = cuts.len() / MOST_DELTAS + 1;
    let ends = cuts.into_iter().skip(stride - 1).step_by(stride);
    let mut start = 0;
    ends.chain([text.len()])
        .map(|end| &text[std::mem::replace(&mut start, end)..end])
        .filter(|delta| !delta.is_empty())
        .collect()
}
