//! Real agent CLIs and their presets.
