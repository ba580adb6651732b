//! Durations in ISO 8601.

use std::time::Duration;

use cacheable_runtime::cacheable;

crate::repo!();

macro_rules! lives {
    ($($name:ident: $written:literal = $millis:expr,)*) => {$(
        impl Repo {
            #[cacheable(ttl = $written)]
            fn $name(&self) -> Option<()> {
                self.found(())
            }
        }

        #[test]
        fn $name() {
            let repo = Repo::new();
            for (wait, loads) in [(0, 1), ($millis - 1, 1), (1, 2)] {
                repo.clock.advance(Duration::from_millis(wait));
                assert_eq!((repo.$name(), repo.calls.count()), (Some(()), loads));
            }
        }
    )*};
}

lives! {
    an_m_after_the_t_is_minutes: "PT11M" = 11 * 60_000,
    days_come_before_the_t: "P1DT2H3M4S" = (26 * 3600 + 184) * 1000,
    a_week_is_seven_days: "P1W" = 7 * 86_400_000,
    seconds_may_have_a_fraction: "PT0.25S" = 250,
    case_does_not_matter: "pt1m" = 60_000,
}
