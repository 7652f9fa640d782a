//! Whether a rule holds for a request, by default and as the scenario has switched it.

use super::{Core, Flaw, Node, Reader, Refusal};
use crate::{Api, BodyError, Clause, ErrorKind, RequestView, Rule};

/// The rules of one API.
#[derive(Clone, Copy)]
pub(crate) struct Contract<'a> {
    pub core: &'a Core,
    pub api: Api,
    model: &'a str,
    is_own_host: bool,
}

impl Core {
    pub fn contract(&self, api: Api) -> Contract<'_> {
        Contract { core: self, api, model: "", is_own_host: true }
    }
}

impl<'a> Contract<'a> {
    /// Some rules hold only for certain models, or only at the vendor's own hosts.
    pub fn about(self, model: &'a str, is_own_host: bool) -> Self {
        Self { model, is_own_host, ..self }
    }

    /// Refuses with what `breach` finds, if the rule is on.
    pub fn check<R: Into<Refusal>>(
        self,
        rule: Rule,
        breach: impl FnOnce() -> Option<R>,
    ) -> Result<(), Refusal> {
        self.check_where(rule, true, breach)
    }

    /// As [`Self::check`]. Where no source shows the rule, it holds only if it is switched on.
    pub fn check_where<R: Into<Refusal>>(
        self,
        rule: Rule,
        is_shown: bool,
        breach: impl FnOnce() -> Option<R>,
    ) -> Result<(), Refusal> {
        let switch = self.core.switches.get(&rule.to_string()).copied();
        let by_default = |clause: &Clause| {
            let is_in_scope =
                (self.is_own_host || !clause.is_for_own_hosts) && clause.covers(self.model);
            clause.is_on_by_default && is_in_scope && is_shown
        };
        let is_on = rule.clause(self.api).is_some_and(|it| switch.unwrap_or(by_default(it)));
        match is_on.then(breach).flatten() {
            Some(refusal) => Err(refusal.into().breaking(rule)),
            None => Ok(()),
        }
    }

    /// Reads the JSON body with `read`. The first flaw in its shape is refused in `words`.
    pub fn read<'v, T>(
        self,
        view: &'v RequestView,
        read: impl FnOnce(Node<'_, 'v>) -> T,
        words: impl FnOnce(&Flaw) -> Refusal,
    ) -> Result<T, Refusal> {
        if view.body_error() == Some(&BodyError::TooLarge) {
            let refusal = Refusal::from(ErrorKind::TooLarge).noting(BodyError::TooLarge);
            return Err(refusal.breaking(Rule::RequestShape));
        }
        let reader = Reader::new(matches!(self.api, Api::Gemini | Api::Vertex));
        let value = read(reader.root(view.json()));
        self.check(Rule::RequestShape, || {
            let refusal = words(&reader.into_flaw()?);
            Some(match view.body_error() {
                Some(error) => refusal.noting(error),
                None => refusal,
            })
        })?;
        Ok(value)
    }

    /// Refuses a model that the scenario's `models` leaves out.
    pub fn check_model(self, model: &str, words: impl FnOnce() -> Refusal) -> Result<(), Refusal> {
        self.check(Rule::KnownModel, || (!self.core.has_model(model)).then(words))
    }
}
