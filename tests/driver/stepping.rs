use leister::ErrorKind;
use leister::prelude::*;
use leister::testing::{Driver, TestSpout, check_spout};

use crate::count_letters;

#[test]
fn each_step_commits_one_batch_and_reading_takes_no_input() {
    let input = TestSpout::new();
    let (mut driver, counts) = Driver::start(|topology| count_letters(topology, &input)).unwrap();
    input.push("abca".chars());
    input.push([]);
    input.push("cd".chars());
    assert_eq!(driver.scan(&counts).unwrap(), []);
    assert_eq!(driver.step().unwrap(), Some(1));
    assert_eq!(driver.scan(&counts).unwrap(), [('a', 2), ('b', 1), ('c', 1)]);
    assert_eq!(driver.run().unwrap(), 3);
    assert_eq!(driver.step().unwrap(), None);
    assert_eq!(driver.get(&counts, 'c').unwrap(), Some(2));
    assert_eq!(driver.get(&counts, 'z').unwrap(), None);
}

#[test]
fn functions_answer_by_handle_and_by_name() {
    let input = TestSpout::new();
    let (mut driver, count) = Driver::start(|topology| {
        let counts = count_letters(topology, &input);
        topology.new_function("count", |letter: Stream<char>| letter.state_query(&counts, MapGet))
    })
    .unwrap();
    driver.feed(&input, "aba".chars()).unwrap();
    assert_eq!(driver.call(&count, 'a').unwrap(), [('a', Some(2))]);
    assert_eq!(driver.execute("count", r#""b""#).unwrap(), r#"[["b",1]]"#);
    assert_eq!(driver.execute("count", "{").unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(driver.execute("sum", "").unwrap_err().kind(), ErrorKind::NotFound);
    let foreign = count_letters(&Topology::new("other"), &input);
    assert_eq!(driver.get(&foreign, 'a').unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn endless_input_can_be_stepped() {
    let (mut driver, total) = Driver::start(|topology| {
        let ones = topology.new_stream("ones", FixedBatchSpout::new(2, [1, 1]).cycle());
        ones.persistent_aggregate("total", Opaque::memory(), Count)
    })
    .unwrap();
    assert_eq!([driver.step().unwrap(), driver.step().unwrap()], [Some(1), Some(2)]);
    assert_eq!(driver.get(&total, ()).unwrap(), Some(4));
}

#[test]
fn a_tuple_that_cannot_leave_its_process_is_found() {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct OneWay {
        #[serde(skip_serializing)]
        number: u64,
    }

    let feed = |config| {
        let input = TestSpout::new();
        let (mut driver, ()) = Driver::start_with(config, |topology| {
            let tuples = topology.new_stream("tuples", input.clone()).group_by(|_| 0);
            let add = fold(0, |sum, tuple: OneWay| *sum += tuple.number);
            tuples.persistent_aggregate("sums", Opaque::embedded(), add);
        })?;
        driver.feed(&input, [OneWay { number: 1 }])
    };
    assert!(feed(Driver::config()).unwrap_err().to_string().contains("does not deserialize"));
    assert_eq!(feed(Driver::config().encode_exchanges(false)).unwrap(), 1);
}

#[test]
fn the_test_spout_keeps_the_contract_of_spouts() {
    let input = TestSpout::new();
    [0..7, 7..7, 7..30].into_iter().for_each(|batch| input.push(batch));
    input.close();
    check_spout(|| input.clone(), |number: u32| number, 0..30).unwrap();
}
