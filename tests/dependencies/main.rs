//! What reads depend on, and how writes reach them without naming them.

#[path = "../support/mod.rs"]
mod support;

mod blog;
mod shop;

mod columns;
mod given;
mod growth;
mod guards;
mod model;
mod nested;
mod patterns;
mod settling;
mod shapes;
mod tenants;
mod transactions;
