//! Groups of typed keys that share one flat table.
//!
//! Serde's own `flatten` buffers the values that it reads, which loses their place in the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::MapAccess;

/// A field of a [`keys!`] struct: one key, called `field`, or a group of keys.
pub(crate) trait Entry {
    /// Lists each key, and whether the table gives it.
    fn list(&self, field: &'static str, keys: &mut Vec<(&'static str, bool)>);

    /// Takes the next value of `map`, if `key` is one of its keys.
    fn read<'de, A: MapAccess<'de>>(
        &mut self,
        field: &str,
        key: &str,
        map: &mut A,
    ) -> Result<(), A::Error>;
}

macro_rules! one_key {
    ($type:ty $(, $inner:ident)?; $is_given:expr) => {
        impl<$($inner: for<'de> Deserialize<'de>)?> Entry for $type {
            fn list(&self, field: &'static str, keys: &mut Vec<(&'static str, bool)>) {
                let is_given: fn(&Self) -> bool = $is_given;
                keys.push((field, is_given(self)));
            }

            fn read<'de, A: MapAccess<'de>>(
                &mut self,
                field: &str,
                key: &str,
                map: &mut A,
            ) -> Result<(), A::Error> {
                if key == field {
                    *self = map.next_value()?;
                }
                Ok(())
            }
        }
    };
}

one_key!(bool; |it| *it);
one_key!(Option<T>, T; Option::is_some);
one_key!(Vec<T>, T; |it| !it.is_empty());
one_key!(BTreeMap<String, T>, T; |it| !it.is_empty());

/// Declares a struct whose fields are keys of `[fake.NAME]`, or flattened groups of them.
macro_rules! keys {
    (
        $(#[$outer:meta])*
        pub struct $name:ident { $($(#[$meta:meta])* pub $field:ident: $type:ty,)* }
    ) => {
        #[derive(Clone, Debug, Default, serde::Serialize, schemars::JsonSchema)]
        #[serde(default)]
        $(#[$outer])*
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }

        impl $name {
            /// The names of its fields.
            pub const NAMES: &[&str] = &[$(stringify!($field)),*];
        }

        impl $crate::spec::Entry for $name {
            fn list(&self, _: &'static str, keys: &mut Vec<(&'static str, bool)>) {
                $($crate::spec::Entry::list(&self.$field, stringify!($field), keys);)*
            }

            fn read<'de, A: serde::de::MapAccess<'de>>(
                &mut self,
                _: &str,
                key: &str,
                map: &mut A,
            ) -> Result<(), A::Error> {
                $($crate::spec::Entry::read(&mut self.$field, stringify!($field), key, map)?;)*
                Ok(())
            }
        }
    };
}
pub(crate) use keys;
