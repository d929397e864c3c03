use serde::Deserialize;
use tempfile::tempdir;
use tokio::task::LocalSet;

use super::*;

/// A service that fails as it is told to, and notes what it stores.
#[derive(Default)]
struct Service {
    failure: Mutex<Option<ServiceError>>,
    stored: Mutex<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Line(String);

impl Write for Line {
    const KIND: &str = "line";
    const LIMIT: i64 = 3;
    type Target = Arc<Service>;

    fn describe(&self) -> String {
        self.0.clone()
    }

    fn queue(&self) -> Option<String> {
        Some("all".into())
    }

    async fn store(&self, service: &Arc<Service>, is_repeat: bool) -> Outcome {
        service.failure.lock().clone().map_or(Ok(()), Err)?;
        let again = if is_repeat { " again" } else { "" };
        service.stored.lock().push(format!("{}{again}", self.0));
        Ok(())
    }
}

fn process(folder: &Path, failure: Option<ServiceError>) -> (Writer<Line>, Arc<Service>) {
    let service = Arc::new(Service::default());
    *service.failure.lock() = failure;
    (Writes::new(folder).writer(service.clone()), service)
}

fn restore(writer: &Writer<Line>) -> usize {
    let writes = &writer.0.writes;
    let found = writes.shelf.take_abandoned().into_iter();
    found
        .filter_map(|(kept, bytes)| writes.restore(&kept, bytes).ok())
        .count()
}

fn away() -> Option<ServiceError> {
    Some(ServiceError::Unavailable("away".into()))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn writes_wait_in_order_up_to_their_limit_and_leave_no_file() {
    let folder = tempdir().unwrap();
    let (writer, service) = process(folder.path(), Some(ServiceError::Unanswered("".into())));
    let [_, _, third, fourth] = ["a", "b", "c", "d"].map(|it| writer.add(Line(it.into())));
    assert!(fourth.await.unwrap().is_err());
    sleep(Duration::from_mins(1)).await;
    assert_eq!((writer.0.unstored.get(), writer.0.lost.get()), (3, 1));

    *service.failure.lock() = None;
    third.await.unwrap().unwrap();
    assert_eq!(*service.stored.lock(), ["a again", "b", "c"]);
    assert_eq!(writer.0.unstored.get(), 0);
    assert_eq!(writer.0.writes.shelf.root.read_dir().unwrap().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn what_a_process_leaves_is_stored_by_one_other_and_only_once_it_has_ended() {
    let folder = tempdir().unwrap();
    let (old, _) = process(folder.path(), away());
    let (new, service) = process(folder.path(), None);
    let (third, _) = process(folder.path(), None);
    LocalSet::new()
        .run_until(async {
            old.add(Line("a".into()));
            old.add(Line("b".into()));
            sleep(Duration::from_secs(1)).await;
            assert_eq!(restore(&new), 0);
            // The process stops before this one has waited long enough to be kept.
            old.add(Line("c".into()));
        })
        .await;
    LocalSet::new()
        .run_until(async {
            assert_eq!((restore(&new), restore(&third)), (3, 0));
            sleep(Duration::from_secs(1)).await;
        })
        .await;
    assert_eq!(*service.stored.lock(), ["a again", "b again", "c again"]);
    assert_eq!(restore(&third), 0);
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_overtake_one_whose_thread_stops_first() {
    let folder = tempdir().unwrap();
    let ((old, before), (new, after)) =
        (process(folder.path(), None), process(folder.path(), None));
    let (worker, main) = (LocalSet::new(), LocalSet::new());
    worker
        .run_until(async { drop(old.add(Line("a".into()))) })
        .await;
    main.run_until(async {
        old.add(Line("b".into()));
        drop(worker);
        sleep(Duration::from_secs(1)).await;
    })
    .await;
    drop(main);
    assert!(before.stored.lock().is_empty());

    let storing = async {
        restore(&new);
        sleep(Duration::from_secs(1)).await;
    };
    LocalSet::new().run_until(storing).await;
    assert_eq!(*after.stored.lock(), ["a again", "b again"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_refused_write_is_counted_and_does_not_hold_up_its_queue() {
    let folder = tempdir().unwrap();
    let (writer, service) = process(folder.path(), Some(ServiceError::Refused("no".into())));
    assert!(writer.add(Line("a".into())).await.unwrap().is_err());
    *service.failure.lock() = None;
    writer.add(Line("b".into())).await.unwrap().unwrap();
    assert_eq!(writer.0.lost.get(), 1);
}
