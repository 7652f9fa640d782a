//! A credential that never reaches the program could never leak, whatever its rules say.

use backlot_fakes::Kind;

use super::Review;
use crate::model::CredentialFormat;
use crate::scenario::problem::{Flaw, closest};
use crate::scenario::template::{RuntimeValue, Usage};

impl Review<'_> {
    pub(super) fn credentials(&self, usages: &[Usage]) -> Result<(), Flaw> {
        let fakes = self.plan.fakes.iter();
        let of_fakes: Vec<_> = fakes.filter_map(|(name, spec)| spec.credential_of(name)).collect();
        for (name, spec) in &self.plan.credentials {
            let is_substituted = |usage: &Usage| matches!(&usage.value, RuntimeValue::Credential(used) if used == name);
            let mut variables = spec.env.iter().flatten();
            if of_fakes.contains(&name.as_str())
                || usages.iter().any(is_substituted)
                || variables.any(|variable| !self.plan.env.contains_key(variable))
            {
                continue;
            }
            let overridden = spec.env.iter().flatten().next();
            let help = match (overridden, closest(name, of_fakes.iter().copied())) {
                (Some(variable), _) => {
                    format!("`[env]` replaces its variable; remove `{variable}` there")
                }
                (_, Some(meant)) => format!("did you mean `[credential.{meant}]`?"),
                _ => format!(
                    "give it `env = \"NAME\"`, write `${{{{ credential.{name} }}}}` where it belongs, \
                     or name it in a fake's `credential`"
                ),
            };
            let flaw =
                Flaw::new(format!("the credential `{name}` is in no variable, file or fake"));
            return Err(flaw.help(help).at(self.tree.nearest(&["credential", name]).key));
        }
        Ok(())
    }

    /// Refuses the keys that would have no effect on their credential.
    pub(super) fn credential_settings(&self, usages: &[Usage]) -> Result<(), Flaw> {
        for (name, spec) in &self.plan.credentials {
            let fakes = self.plan.fakes.iter();
            let accepting = fakes.filter(|(fake, spec)| spec.credential_of(fake) == Some(name));
            let kinds: Vec<_> = accepting.filter_map(|(fake, spec)| spec.kind_of(fake)).collect();
            let is_key_file = kinds.contains(&Kind::Vertex);
            let is_planted = |usage: &Usage| {
                matches!(&usage.value, RuntimeValue::Credential(used) if used == name)
                    && usage.path.first().is_some_and(|key| key == "files")
            };
            let has_file = is_key_file || !spec.files.is_empty() || usages.iter().any(is_planted);
            let (key, message, help) = if spec.readers.is_some() && !has_file {
                let help = "write it into a file under [files], or say in `files` where it is kept";
                ("readers", "no file holds this credential, so nothing can read it", help)
            } else if is_key_file && (spec.prefix.is_some() || spec.length.is_some()) {
                let key = if spec.prefix.is_some() { "prefix" } else { "length" };
                (key, "the credential of `vertex` is a key file, and no token", "remove this key")
            } else if spec.format != CredentialFormat::Token
                && kinds.iter().any(|it| it.is_vendor())
            {
                ("format", "a vendor's credential has that vendor's format", "remove this key")
            } else {
                continue;
            };
            return Err(self.at(&["credential", name, key], Flaw::new(message).help(help)));
        }
        Ok(())
    }
}
