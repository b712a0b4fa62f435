//! Both directions of Kafka, against librdkafka's mock cluster.

use crate::support::receiver::Receiver;
use crate::support::{PATIENCE, Scratch, numbered, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::{MockCluster, MockCoordinator};
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rustix::process::Signal;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const PARTITIONS: i32 = 6;
/// A member that was killed is then missed in seconds.
const QUICK_GROUP: &str = "--consumer-option session.timeout.ms=4000 --consumer-option heartbeat.interval.ms=200";

/// Three brokers, with the topic `logs`.
struct Cluster(MockCluster<'static, DefaultProducerContext>);

impl Cluster {
    fn new() -> Self {
        let mock = MockCluster::new(3).unwrap();
        mock.create_topic("logs", PARTITIONS, 3).unwrap();
        Self(mock)
    }

    fn output(&self, topic: &str) -> String {
        format!("--to 'kafka={}/{topic}'", self.0.bootstrap_servers())
    }

    fn input(&self) -> String {
        format!("'kafka://{}/logs?group=tier' {QUICK_GROUP}", self.0.bootstrap_servers())
    }

    /// A client that never joins the group.
    fn onlooker(&self) -> BaseConsumer {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.0.bootstrap_servers()).set("group.id", "tier");
        config.set("enable.auto.commit", "false").create().unwrap()
    }

    fn partitions(topic: &str) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, PARTITIONS - 1);
        list
    }

    /// The partition, key and value of each message.
    fn messages(&self, topic: &str) -> Vec<(i32, String, String)> {
        let (consumer, mut list) = (self.onlooker(), Self::partitions(topic));
        list.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let count: i64 = (0..PARTITIONS).map(|at| consumer.fetch_watermarks(topic, at, PATIENCE).unwrap().1).sum();
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or_default().to_vec()).unwrap();
        let messages = (0..count).map(|_| consumer.poll(PATIENCE).unwrap().unwrap());
        messages.map(|message| (message.partition(), text(message.key()), text(message.payload()))).collect()
    }

    fn committed(&self) -> i64 {
        let offsets = self.onlooker().committed_offsets(Self::partitions("logs"), PATIENCE).unwrap();
        offsets.elements().iter().map(|element| if let Offset::Offset(at) = element.offset() { at } else { 0 }).sum()
    }
}

#[test]
fn a_key_keeps_its_partition_and_its_order_through_retries_and_a_field_chooses_the_topic() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    cluster.0.create_topic("a_b", PARTITIONS, 3).unwrap();
    let line = |n: usize| format!("user={} n={n}{}\n", n % 50, if n == 7 { " topic=__a/b" } else { "" });
    scratch.write("a.log", (0..20_000).map(line).collect::<String>());
    cluster.0.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS; 3]);
    scratch
        .shell(&format!("lograil -N a.log -o raw --compress zstd --kafka-key user {}", cluster.output("{topic|logs}")));
    let mut of_key = BTreeMap::<_, String>::new();
    for (partition, key, value) in cluster.messages("logs") {
        *of_key.entry((key.parse::<usize>().unwrap(), partition)).or_default() += &format!("{value}\n");
    }
    assert_eq!(of_key.len(), 50);
    for ((key, _), lines) in of_key {
        assert_eq!(lines, (key..20_000).step_by(50).filter(|&n| n != 7).map(line).collect::<String>());
    }
    assert_eq!(cluster.messages("a_b")[0].2, "user=7 n=7 topic=__a/b");
}

#[test]
fn a_position_moves_only_on_delivery_reports() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    scratch.write("a.log", numbered(0..1000));
    let line = format!("lograil -N a.log --stats --state-dir state -o raw {}", cluster.output("logs"));
    (1..=3).for_each(|broker| cluster.0.broker_down(broker).unwrap());
    let ended = scratch.run(&format!("{line} --retry-for 100ms"));
    ended.ends_with(74, "refused");
    assert_eq!(ended.stat("delivered"), 0);
    (1..=3).for_each(|broker| cluster.0.broker_up(broker).unwrap());
    assert_eq!([scratch.run(&line).stat("delivered"), scratch.run(&line).stat("read")], [1000, 0]);
    assert_eq!(cluster.messages("logs").len(), 1000);
}

#[test]
fn settings_that_could_lose_records_are_refused_and_no_password_is_shown() {
    let scratch = Scratch::new();
    for (flags, message) in [
        ("--to kafka=127.0.0.1:1/t --kafka-option acks=1", "acks must stay all"),
        ("--to kafka=127.0.0.1:1/t --kafka-option topic.request.required.acks=0", "acks must stay all"),
        ("--to kafka=127.0.0.1:1/t --kafka-option sasl.passwords=s3cret", "sasl.passwords"),
        ("--to kafka=me:s3cret@127.0.0.1:1", "must look like"),
        ("--to kafka=127.0.0.1:1/t -o csv", "stand alone"),
        ("'kafka://127.0.0.1:1/t?group=g' -n 5", "starts at the oldest"),
        ("kafka://me:s3cret@127.0.0.1:1/t", "name the consumer group"),
        ("'kafka://127.0.0.1:1/t?group=g' --kafka-option enable.auto.offset.store=true", "must stay false"),
    ] {
        let ended = scratch.run(&format!("lograil --check {flags}"));
        ended.ends_with(64, message);
        assert!(!ended.stderr.contains("s3cret"), "{}", ended.stderr);
    }
    let both = "'kafka://me:s3cret@127.0.0.1:1/t?group=g' --to kafka=tls://me:s3cret@127.0.0.1:1/u";
    let printed = scratch.run(&format!("lograil --print-config {both} --kafka-option ssl.key.password=s3cret"));
    assert!(printed.success().contains("127.0.0.1:1/u") && !printed.stdout.contains("s3cret"), "{}", printed.stdout);
}

#[test]
fn a_tombstone_is_counted() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", cluster.0.bootstrap_servers()).create().unwrap();
    producer.send(BaseRecord::<_, ()>::to("logs").key("gone")).unwrap();
    producer.flush(PATIENCE).unwrap();
    let ended = scratch.run(&format!("lograil -N {} -o json --stats", cluster.input()));
    assert_eq!((ended.success(), ended.stat("read"), ended.stat("filtered")), ("", 1, 1));
    assert_eq!(cluster.committed(), 1);
}

#[test]
fn an_origin_survives_the_trip_and_no_field_can_choose_it() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    let record = json!({"msg": "hello", "_pod": "forged", "_log": {"pod": "forged"}});
    scratch.write("pods/shop_cart-1_0123/web/0.log", format!("2026-01-31T10:00:00.5Z stdout F {record}\n"));
    scratch.shell(&format!("lograil -N 'pods/*/*/*.log' {}", cluster.output("logs")));
    let line = "--line '%FT%T%.1f {_namespace} {_pod} {_container} {msg}'";
    assert_eq!(
        scratch.shell(&format!("lograil -N {} {line}", cluster.input())),
        "2026-01-31T10:00:00.5 shop cart-1 web hello\n"
    );
    assert_eq!(cluster.committed(), 1);
}

#[test]
fn an_offset_is_committed_only_when_every_output_has_the_record() {
    let (scratch, cluster, receiver) = (Scratch::new(), Cluster::new(), Receiver::new());
    scratch.write("a.log", numbered(0..500));
    scratch.shell(&format!("lograil -N a.log -o raw {}", cluster.output("logs")));
    let line =
        format!("lograil {} --to file=out.json {} --drain-timeout 100ms", cluster.input(), receiver.answer(503).flag());
    let running = scratch.start(&line);
    scratch.records("out.json", 500);
    running.stop();
    assert_eq!(cluster.committed(), 0);
    receiver.answer(200);
    let _running = scratch.start(&line);
    receiver.gets(0..500);
    wait_until(|| cluster.committed() == 500, || "the offsets are not committed".to_owned());
}

#[test]
fn a_count_of_a_topic_that_is_larger_than_the_spool_ends() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    scratch.write("a.log", (0..40_000).map(|n| format!("n={n:<197}\n")).collect::<String>());
    scratch.shell(&format!("lograil -N a.log -o raw --kafka-key n {}", cluster.output("logs")));
    let query = "--memory 4MiB -o csv --sql 'SELECT count(*) AS records, max(n) AS last FROM logs'";
    assert_eq!(scratch.shell(&format!("lograil -N {} {query}", cluster.input())), "records,last\n40000,39999\n");
    assert_eq!(cluster.committed(), 40_000);
}

#[test]
fn offsets_wait_for_a_result_that_comes_only_at_the_end() {
    let by_day = "--sql \"SELECT date_bin(INTERVAL '1 day', _time), count(*) FROM logs GROUP BY 1\"";
    for flags in ["--sql 'SELECT count(*) FROM logs'", by_day, "-o parquet > out"] {
        let (scratch, cluster) = (Scratch::new(), Cluster::new());
        scratch.write("a.log", numbered(0..500));
        scratch.shell(&format!("lograil -N a.log -o raw {}", cluster.output("logs")));
        let eager = "--consumer-option auto.commit.interval.ms=1";
        let running =
            scratch.start(&format!("exec lograil {} {eager} --from-start --admin 0 {flags}", cluster.input()));
        running.reports("/outputs/0/records_read", 500);
        // Another round trip through the consumer gives an early commit the time to show.
        scratch.shell(&format!("lograil -N a.log -o raw {}", cluster.output("logs")));
        running.reports("/outputs/0/records_read", 1000);
        assert_eq!(cluster.committed(), 0, "{flags}");
        running.signal(Signal::TERM);
        wait_until(|| cluster.committed() == 1000, || format!("the offsets are not committed with {flags}"));
    }
}

#[test]
fn a_group_that_starts_at_the_end_keeps_that_place_through_a_kill() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    scratch.write("old.log", numbered(0..100));
    scratch.write("new.log", numbered(100..150));
    scratch.shell(&format!("lograil -N old.log -o raw {}", cluster.output("logs")));
    let line = format!("exec lograil {} -n 0 -o raw", cluster.input());
    let running = scratch.start(&line);
    wait_until(|| cluster.committed() == 100, || "the start is not committed".to_owned());
    running.signal(Signal::KILL);
    running.wait();
    scratch.shell(&format!("lograil -N new.log -o raw {}", cluster.output("logs")));
    let running = scratch.start(&line);
    wait_until(|| cluster.committed() == 150, || "the new records are not committed".to_owned());
    let sorted = |text: &str| text.lines().map(str::to_owned).collect::<BTreeSet<_>>();
    assert_eq!(sorted(running.stop().success()), sorted(&numbered(100..150)));
}

#[test]
fn a_tier_loses_nothing_when_a_member_is_killed_one_is_added_and_a_broker_goes_down() {
    let (scratch, cluster, receiver) = (Scratch::new(), Cluster::new(), Receiver::new());
    scratch.write("a.log", "");
    // A member that starts later inherits the mock's sockets. So the broker that goes down hangs, as when its host dies.
    let flags = "--from-start -o raw --kafka-key message --timeout 2s";
    let _agent = scratch.start(&format!("lograil a.log {flags} {}", cluster.output("logs")));
    let member = || scratch.start(&format!("lograil {} {} --admin 0", cluster.input(), receiver.flag()));
    let arrive = |numbers: Range<usize>| {
        let missing = || numbers.len() - receiver.numbers().into_iter().collect::<BTreeSet<_>>().len();
        wait_until(|| missing() == 0, || format!("{} are missing", missing()));
    };
    cluster.0.coordinator(MockCoordinator::Group("tier".to_owned()), 1).unwrap();
    let mut members = vec![member(), member(), member()];
    scratch.append("a.log", numbered(0..3000));
    arrive(0..3000);
    members.iter().for_each(|member| member.reports("/outputs/0/records_delivered", 1));

    // The victim has read records that it could not deliver.
    receiver.answer(503);
    scratch.append("a.log", numbered(3000..6000));
    receiver.wait_for_requests(6);
    members.remove(0).signal(Signal::KILL);
    members.push(member());
    receiver.answer(200);
    cluster.0.broker_down(2).unwrap();
    (0..PARTITIONS).for_each(|at| cluster.0.partition_leader("logs", at, Some(1 + at % 2 * 2)).unwrap());
    scratch.append("a.log", numbered(6000..9000));
    arrive(0..9000);
}
