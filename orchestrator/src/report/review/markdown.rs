//! A review in Markdown. Text from the sandbox appears only as code, where markup means nothing.

use super::{LEGEND, Tone, attempts, cells, headings, headline, kept_in};
use crate::report::github::fenced;
use crate::report::text;
use crate::review::{Review, Secret};

const WIDEST_CELL: usize = 32;
/// These keep the page within what GitHub shows of a job's summary.
const MOST_USES: usize = 20;
const LONGEST_LINE: usize = 200;

pub(in crate::report) fn page(review: &Review) -> String {
    let mut page = format!("### backlot review: {}\n\n", headline(review).0);
    page += &fenced(&text::brief(&review.command, LONGEST_LINE));
    let headings = headings(review);
    page +=
        &format!("| secret | {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len() + 1));
    for secret in &review.secrets {
        page += &format!("| {} |", code(&text::line(&secret.name)));
        for cell in cells(review, secret) {
            page += &match cell.tone {
                Tone::Nothing => " - |".to_owned(),
                Tone::Bad => format!(" **{}** |", code(&cell.text(WIDEST_CELL))),
                _ => format!(" {} |", code(&cell.text(WIDEST_CELL))),
            };
        }
        page += "\n";
    }
    page += &format!("\n`{LEGEND}`\n\n#### Not covered\n\n");
    let gaps = review.not_covered.iter().map(|gap| {
        let mark = if gap.prevents_a_pass { '?' } else { '-' };
        format!("{mark} {}", text::brief(&gap.text, 2 * LONGEST_LINE))
    });
    page += &fenced(&gaps.collect::<Vec<_>>().join("\n"));

    let mut lines: Vec<_> = review.secrets.iter().flat_map(|it| details(review, it)).collect();
    lines.extend(review.also_seen.iter().map(|it| format!("It also {it}.")));
    let lines: Vec<_> = lines.iter().map(|line| text::brief(line, LONGEST_LINE)).collect();
    format!(
        "{page}<details><summary>Details</summary>\n\n{}</details>\n\n",
        fenced(&lines.join("\n"))
    )
}

fn details(review: &Review, secret: &Secret) -> Vec<String> {
    let mut lines = vec![format!("{} ({})", secret.name, kept_in(secret))];
    lines.extend(attempts(review, secret).iter().map(|attempt| format!("  probe {attempt}")));
    for used in secret.uses.iter().take(MOST_USES) {
        lines.push(format!("  {}: {}", text::word(used.standing), used.text));
        lines.extend(used.origins().iter().chain(&used.reason).map(|note| format!("    {note}")));
    }
    if let more @ 1.. = secret.uses.len().saturating_sub(MOST_USES) {
        lines.push(format!("  and {more} more in summary.json"));
    }
    lines
}

/// In a table, `|` ends the cell even within code, and a backslash could undo its escape.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace('|', "¦"))
}
