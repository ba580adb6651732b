//! One mistake a file, and the compiler's output for it. `TRYBUILD=overwrite` records new output.

#[test]
fn a_mistake_gets_an_error_that_names_the_fix() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/*/*.rs");
    cases.compile_fail(match cfg!(feature = "redis") {
        true => "tests/ui/redis/with/*.rs",
        false => "tests/ui/redis/without/*.rs",
    });
}
