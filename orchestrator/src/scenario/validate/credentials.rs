//! A credential that never reaches the program could never leak, whatever its rules say.

use super::Review;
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
}
