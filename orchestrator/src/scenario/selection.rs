//! Which of the loaded scenarios a command is about.

use super::Scenario;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Only scenarios whose name contains this text; repeat it for any of several
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Only scenarios with this tag; repeat it for any of several
    #[arg(long, value_name = "TAG")]
    pub tag: Vec<String>,
    /// Leave out scenarios with this tag
    #[arg(long, value_name = "TAG")]
    pub skip_tag: Vec<String>,
}

impl Selection {
    pub fn includes(&self, scenario: &Scenario) -> bool {
        let is_named = |text: &String| scenario.name().contains(text);
        let is_tagged = |tag| scenario.tags().contains(tag);
        (self.filter.is_empty() || self.filter.iter().any(is_named))
            && (self.tag.is_empty() || self.tag.iter().any(is_tagged))
            && !self.skip_tag.iter().any(is_tagged)
    }
}
