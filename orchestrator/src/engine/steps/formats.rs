//! The `valid` key of a `file` check.

use serde::de::IgnoredAny;

use super::Steps;
use super::file::text_of;
use crate::model::{FileFormat, Unmet};
use crate::sandbox::{Cell, Errand, FileState, Result};

impl Steps {
    pub(super) async fn invalid(
        &self,
        file: &FileState,
        format: FileFormat,
    ) -> Result<Option<Unmet>> {
        let text = text_of(file, "valid");
        let problem = match (format, text) {
            // Three of the formats would take it, but it is what a failed save most often leaves.
            _ if file.is_regular && file.size == 0 => Some("an empty file".to_owned()),
            (FileFormat::Sqlite, _) => self.damage_to_database(file).await?,
            (_, Err(unmet)) => return Ok(Some(unmet)),
            (FileFormat::Json, Ok(text)) => problem_of(serde_json::from_str::<IgnoredAny>(&text)),
            (FileFormat::Toml, Ok(text)) => problem_of(text.parse::<toml::Table>()),
            (FileFormat::Yaml, Ok(text)) => {
                problem_of(serde_saphyr::from_multiple::<IgnoredAny>(&text))
            }
        };
        Ok(problem.map(|problem| Unmet::new("valid", format!("valid {}", format.name()), problem)))
    }

    async fn damage_to_database(&self, file: &FileState) -> Result<Option<String>> {
        let sql = "pragma integrity_check(1)".to_owned();
        let query = Errand::Query { db: file.path.clone().into(), sql };
        Ok(match self.machinery.sandbox.errand::<Vec<Cell>>(query).await? {
            Ok(rows) => rows.into_iter().flatten().find_map(|cell| match cell {
                Cell::Text(text) if text != "ok" => Some(text),
                _ => None,
            }),
            Err(problem) => Some(problem),
        })
    }
}

/// Only the first line, since the others quote the file.
fn problem_of<T>(parsed: std::result::Result<T, impl ToString>) -> Option<String> {
    parsed.err().and_then(|error| Some(error.to_string().lines().next()?.to_owned()))
}
