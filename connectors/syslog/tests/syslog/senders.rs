//! What `logger` and rsyslog send.

use std::process::Stdio;
use std::time::Duration;

use harness::programs::Run;
use harness::server::{Server, output};
use leister_syslog::SocketSpout;
use tempfile::tempdir;

use crate::support::{Job, LOGGER_MODES, logger};

#[test]
fn logger_is_understood_in_every_mode() {
    let spool = tempdir().unwrap();
    let job = Job::start(SocketSpout::syslog(spool.path()).tcp(0).udp(0).zone("+05:30"));
    let addresses = [job.monitor.tcp_addr().unwrap(), job.monitor.udp_addr().unwrap()];
    for (index, mode) in LOGGER_MODES.into_iter().enumerate() {
        let ends_with_line = mode.contains("--tcp") && !mode.contains("--octet-count");
        let text = if ends_with_line { "-5 °C [outside]" } else { "-5 °C\n[outside]" };
        let mut logger = logger(mode, addresses);
        logger.args("--priority local3.err --tag shop --id=42 --msgid COLD --sd-id at@1".split(' '));
        output(logger.args(["--sd-param", "room=\"a \\\"b\\\"\"", "--", text]).env("TZ", "IST-5:30"));

        let log = job.rows(index + 1).remove(index);
        assert_eq!((log.facility, log.severity, &*log.message), (19, 3, text), "{mode}");
        assert_eq!((log.app_name.as_deref(), log.proc_id.as_deref()), (Some("shop"), Some("42")), "{mode}");
        let recent = log.received - Duration::from_secs(600)..=log.received;
        assert!(log.hostname.is_some() && recent.contains(&log.timestamp.unwrap()), "{mode}: {log:?}");
        if mode.contains("5424") {
            let element = log.structured_data.iter().find(|element| element.id == "at@1").unwrap();
            assert_eq!(element.params, [("room".into(), "a \"b\"".into())]);
            assert_eq!(log.msg_id.as_deref(), Some("COLD"));
        }
    }
    assert_eq!(job.rejected(0), []);
}

#[test]
fn rsyslog_forwards_in_both_framings() {
    let (spool, rsyslog) = (tempdir().unwrap(), Server::new());
    let job = Job::start(SocketSpout::syslog(spool.path()).tcp(0));
    let lines = Vec::from_iter((0..2000).map(|number| format!("line {number}")));
    std::fs::write(rsyslog.path("input"), lines.join("\n") + "\n").unwrap();
    let forward = format!(
        r#"type="omfwd" protocol="tcp" target="127.0.0.1" port="{}""#,
        job.monitor.tcp_addr().unwrap().port()
    );
    let config = format!(
        r#"global(workDirectory="{folder}" localHostname="relay")
        module(load="imfile" mode="polling" pollingInterval="1")
        ruleset(name="forward") {{
            action({forward})
            action({forward} template="RSYSLOG_ForwardFormat")
            action({forward} template="RSYSLOG_SyslogProtocol23Format" TCP_Framing="octet-counted")
        }}
        input(type="imfile" file="{folder}input" tag="shop:" ruleset="forward")
        "#,
        folder = rsyslog.path("").display()
    );
    std::fs::write(rsyslog.path("config"), config).unwrap();
    let mut command = rsyslog.command("rsyslogd");
    let _started =
        command.args(["-n", "-iNONE", "-f"]).arg(rsyslog.path("config")).stderr(Stdio::piped()).start();

    let mut by_sender = std::collections::BTreeMap::<_, Vec<_>>::new();
    for log in job.rows(3 * lines.len()) {
        assert!(log.timestamp.is_some() && log.hostname.is_some(), "{log:?}");
        assert_eq!(log.app_name.as_deref(), Some("shop"));
        by_sender.entry(log.sender).or_default().push(log.message.to_string());
    }
    assert!(by_sender.len() == 3 && by_sender.values().all(|found| *found == lines));
}
