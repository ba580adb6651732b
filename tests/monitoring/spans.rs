use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};
use std::time::Duration;

use cacheable_runtime::cacheable;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::service::{ABSENT, FAILING, INVALID, PANICKING, Service};
use crate::support::{Task, now};

impl Service {
    #[cacheable]
    async fn logging(&self, secret: &str) -> Option<usize> {
        self.gate.pass().await;
        tracing::info!("querying");
        Some(secret.len())
    }
}

/// The events of `work` and the ends of its spans, one a line.
fn log_of(work: impl FnOnce()) -> Vec<String> {
    // Without this, another test's thread could get a span's call site noted as of no interest.
    static GLOBAL: Once = Once::new();
    GLOBAL.call_once(|| {
        let silent = tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::sink).finish();
        tracing::subscriber::set_global_default(silent).unwrap();
    });
    let file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).without_time().with_span_events(FmtSpan::CLOSE);
    tracing::subscriber::with_default(subscriber.with_writer(file.clone()).finish(), work);
    let mut log = String::new();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut log)).unwrap();
    log.lines().map(String::from).collect()
}

#[test]
fn each_load_has_a_span_that_says_how_it_ended() {
    let service = Service::new();
    let log = log_of(|| {
        [1, ABSENT, FAILING].into_iter().for_each(|id| _ = now(service.by_id(id)));
        catch_unwind(AssertUnwindSafe(|| now(service.by_id(PANICKING)))).unwrap_err();
        service.gate.close();
        drop(Task::start(service.by_id(2)));
        let late = Task::start(service.by_id(2));
        service.clock.advance(Duration::from_secs(1));
        late.finish().unwrap_err();
    });
    let outcomes = ["ok", "ok", "error", "panic", "cancelled", "timeout"];
    assert_eq!(log.len(), outcomes.len(), "{log:#?}");
    for (line, outcome) in log.iter().zip(outcomes) {
        let fields = format!(r#"method="Service::by_id" background=false outcome="{outcome}""#);
        assert!(line.contains(&format!("cacheable.load{{{fields}}}")), "{line}");
    }
}

#[test]
fn hits_and_rejections_log_nothing() {
    let service = Service::new();
    let calls = || [1, ABSENT, INVALID].into_iter().for_each(|id| _ = now(service.by_id(id)));
    calls();
    assert_eq!(log_of(calls), [""; 0]);
}

#[test]
fn the_span_holds_the_body_alone_and_no_key() {
    let service = Service::new();
    let log = log_of(|| {
        service.gate.close();
        let load =
            tracing::info_span!("request").in_scope(|| Task::start(service.logging("s3cret")));
        tracing::info!("meanwhile");
        service.gate.open();
        load.finish();
    });
    assert!(log[0].ends_with("meanwhile") && !log[0].contains("cacheable.load"), "{log:#?}");
    assert!(log[1].ends_with("querying") && log[1].contains("request:cacheable.load"), "{log:#?}");
    assert!(!log.concat().contains("s3cret"));
}
