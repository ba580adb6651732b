//! Totals belong to the process, so each test has a method name of its own.

use std::time::Duration;

use cacheable_runtime::cacheable;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::service::{ABSENT, Row, Service};
use crate::support::now;

impl Service {
    #[cacheable(name = "scraped", capacity = 1)]
    async fn scraped(&self, id: u64) -> Row {
        self.query(id).await
    }

    #[cacheable(name = "twin")]
    fn twin(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cacheable(name = "twin")]
    fn other_twin(&self, id: u64) -> Option<u64> {
        Some(id)
    }

    #[cacheable(name = "quiet")]
    fn quiet(&self, id: u64) -> Option<u64> {
        Some(id)
    }
}

fn scrape(work: impl FnOnce()) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, work);
    recorder.handle().render()
}

#[track_caller]
fn assert_has(page: &str, lines: &[&str]) {
    for line in lines {
        assert!(page.lines().any(|shown| shown == *line), "no `{line}` in:\n{page}");
    }
}

#[test]
fn figures_have_conventional_names_a_method_label_and_no_keys() {
    let service = Service::new();
    let page = scrape(|| {
        [1, 1, 1, 2, ABSENT].into_iter().for_each(|id| _ = now(service.scraped(id)));
        service.cache.publish_metrics();
        service.cache.publish_metrics();
    });
    assert_has(
        &page,
        &[
            "# HELP cacheable_hits_total Calls answered with a cached value.",
            "# TYPE cacheable_hits_total counter",
            "# TYPE cacheable_evictions_total counter",
            "# TYPE cacheable_entries gauge",
            r#"cacheable_hits_total{method="scraped"} 2"#,
            r#"cacheable_evictions_total{method="scraped"} 1"#,
            r#"cacheable_entries{method="scraped"} 1"#,
            r#"cacheable_load_duration_seconds_count{method="scraped"} 3"#,
            r#"cacheable_load_duration_seconds_sum{method="scraped"} 0.06"#,
        ],
    );
    assert!(!page.contains(&ABSENT.to_string()));
}

#[test]
fn methods_of_one_name_add_up_and_leave_only_their_counts_behind() {
    let [first, second] = [Service::new(), Service::new()];
    first.twin(1);
    first.other_twin(1);
    second.twin(1);
    let page = scrape(|| [&first, &second].iter().for_each(|each| each.cache.publish_metrics()));
    let loads = r#"cacheable_loads_total{method="twin"} 3"#;
    assert_has(&page, &[loads, r#"cacheable_entries{method="twin"} 3"#]);

    assert_has(&scrape(|| drop(first)), &[loads, r#"cacheable_entries{method="twin"} 1"#]);

    second.clock.advance(Duration::from_secs(300));
    let page = scrape(|| second.cache.publish_metrics());
    assert_has(&page, &[loads, r#"cacheable_entries{method="twin"} 0"#]);
}

#[test]
fn a_hit_tells_the_recorder_nothing() {
    let service = Service::new();
    service.quiet(1);
    assert_eq!(scrape(|| assert_eq!(service.quiet(1), Some(1))), "");
}
