//! Names for scopes and their steps.
//!
//! A scope is a span with its own scripts, faults, bounds and verdict: a scenario, or one test of
//! a suite. A sandbox has a root scope for as long as it lives, and any number of others within it.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

const INDEX_BITS: u32 = 20;
const SCOPE_BITS: u32 = 20;

/// Scopes are numbered in the order of their opening, and no number is used twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct ScopeId(u32);

impl ScopeId {
    pub const ROOT: Self = Self(0);
    /// How many scopes one sandbox can open in its life.
    pub const MOST: u32 = 1 << SCOPE_BITS;

    pub fn next(self) -> Option<Self> {
        Some(Self(self.0 + 1)).filter(|next| next.0 < Self::MOST)
    }

    pub fn number(self) -> u32 {
        self.0
    }

    /// What stands for a step where a process has joined the scope, and no step started it.
    pub fn joined(self) -> StepId {
        self.step(StepId::MOST)
    }

    pub fn step(self, index: usize) -> StepId {
        StepId { scope: self, index }
    }
}

/// What a process and all its descendants are counted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId {
    pub scope: ScopeId,
    /// The position among the steps of the scope, from 0.
    pub index: usize,
}

impl StepId {
    /// How many steps one scope can have.
    pub const MOST: usize = (1 << INDEX_BITS) - 1;

    /// The index, unless this is [`ScopeId::joined`].
    pub fn position(self) -> Option<usize> {
        (self.index < Self::MOST).then_some(self.index)
    }

    /// For places that hold only a number, such as a resource limit. It fits in 40 bits.
    pub fn to_number(self) -> u64 {
        u64::from(self.scope.0) << INDEX_BITS | self.index as u64
    }

    pub fn from_number(number: u64) -> Option<Self> {
        let scope = u32::try_from(number >> INDEX_BITS).ok().filter(|it| *it < ScopeId::MOST)?;
        Some(ScopeId(scope).step(number as usize % (1 << INDEX_BITS)))
    }
}

/// One value for each open scope.
pub struct PerScope<T> {
    root: T,
    others: RwLock<BTreeMap<ScopeId, T>>,
}

impl<T: Clone> PerScope<T> {
    pub fn new(root: T) -> Self {
        Self { root, others: RwLock::default() }
    }

    pub fn open(&self, scope: ScopeId, value: T) {
        self.others.write().insert(scope, value);
    }

    pub fn close(&self, scope: ScopeId) -> Option<T> {
        self.others.write().remove(&scope)
    }

    /// What still happens in the name of a closed scope goes to the root, so that it is not lost.
    pub fn get(&self, scope: ScopeId) -> T {
        self.others.read().get(&scope).unwrap_or(&self.root).clone()
    }

    /// The root's first.
    pub fn all(&self) -> Vec<T> {
        std::iter::once(&self.root).chain(self.others.read().values()).cloned().collect()
    }
}
