//! One mistake a file, and the compiler's output for it. `TRYBUILD=overwrite` records new output.

#[test]
fn a_mistake_gets_an_error_that_names_the_fix() {
    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
}
