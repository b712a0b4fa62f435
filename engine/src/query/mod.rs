//! Arrow columns for the fields that a query names.

pub(crate) mod columns;
