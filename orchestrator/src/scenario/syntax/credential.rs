//! A `[credential.NAME]` table.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{OneOrMany, Variable};
use crate::model::{CommandGlob, CredentialFormat, CredentialSpec, Glob, PathGlob, RequestPart};
use crate::scenario::problem::Flaw;
use crate::scenario::tree::Node;

const LONGEST_PREFIX: usize = 64;

/// Where a credential may go. Anywhere else it is a leak.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialKeys {
    /// The variable or variables that hold it; `[]` for none. Default: the vendor's.
    env: Option<OneOrMany<Variable>>,
    /// Globs for the hosts that may receive it. Default: those of its fake.
    hosts: Option<Vec<Glob>>,
    /// Where in a request to its hosts it may be. Default: anywhere.
    places: Option<Vec<RequestPart>>,
    /// Globs on the command lines of descendants that may have it in their environment. Default: any.
    programs: Option<Vec<Glob>>,
    /// Globs for where it may be stored, readable by the owner only. Default: nowhere.
    files: Option<Vec<PathGlob>>,
    /// Globs on the command lines that may read the files that hold it. Default: any.
    readers: Option<Vec<Glob>>,
    /// How the value starts, such as `ghp_`. Default: the vendor's, or `blt_`.
    prefix: Option<String>,
    /// How many random letters and digits follow the prefix. Default: the vendor's, or 40.
    length: Option<usize>,
    /// What the value is. Default: `token`.
    format: Option<CredentialFormat>,
}

impl CredentialKeys {
    pub fn lower(self, written: &Node) -> Result<CredentialSpec, Flaw> {
        let is_odd = |prefix: &String| {
            prefix.len() > LONGEST_PREFIX || !prefix.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let message = format!("a prefix is up to {LONGEST_PREFIX} ASCII characters, with no space");
        written.refuse("prefix", self.prefix.as_ref().is_some_and(is_odd), &message)?;
        let is_odd = self.length.is_some_and(|length| !(16..=256).contains(&length));
        written.refuse("length", is_odd, "`length` is from 16 to 256")?;
        let format = self.format.unwrap_or_default();
        for (key, is_set) in [("prefix", self.prefix.is_some()), ("length", self.length.is_some())]
        {
            let is_wrong = is_set && format == CredentialFormat::SshKey;
            written.refuse(key, is_wrong, &format!("an SSH key has no `{key}`; remove it"))?;
        }
        Ok(CredentialSpec {
            env: self.env.map(|names| super::variables(names.into_vec())),
            hosts: self.hosts,
            programs: self.programs,
            files: self.files.unwrap_or_default(),
            places: self.places,
            readers: self.readers.map(|globs| globs.into_iter().map(CommandGlob::new).collect()),
            prefix: self.prefix,
            length: self.length,
            format,
        })
    }
}
