use super::*;
use crate::cni::Record;

fn uid(pod: u32) -> PodUid {
    Pod::sample(pod).id.uid
}

fn netns(name: &str) -> Netns {
    Netns::of_path(&format!("/run/netns/{name}")).unwrap()
}

/// An owner's state, with the workers that its actions have left running.
struct Node {
    state: State,
    now: Instant,
    running: BTreeMap<WorkerId, (PodUid, Netns)>,
}

impl Node {
    fn with_pods(pods: &[u32]) -> Self {
        let mut state = State::default();
        state.take_over(pods.iter().map(|pod| Pod::sample(*pod)).collect());
        Self { state, now: Instant::now(), running: BTreeMap::new() }
    }

    /// One pod, whose worker serves in the namespace `a`.
    fn serving() -> Self {
        let mut node = Self::with_pods(&[1]);
        node.add_sandbox(1, "a");
        node.step();
        node.report_all(|| Report::Serving);
        node
    }

    fn add_record(&mut self, pod: u32, sandbox: &str, interface: &str, name: Option<&str>) {
        let record =
            Record { pod: uid(pod), sandbox: sandbox.into(), is_loopback: interface == "lo", netns: name.map(netns) };
        self.state.note_records(Change::One(format!("{sandbox}-{interface}"), Some(record)));
    }

    fn add_sandbox(&mut self, pod: u32, name: &str) {
        self.add_record(pod, &format!("{pod}{name}"), "eth0", Some(name));
    }

    fn remove_sandbox(&mut self, pod: u32, name: &str) {
        self.state.note_records(Change::One(format!("{pod}{name}-eth0"), None));
    }

    fn step(&mut self) -> Vec<Action> {
        let actions = self.state.next_actions(self.now);
        for action in &actions {
            match action {
                Action::Start(id, pod, netns) => {
                    assert!(self.running.values().all(|(_, other)| other != netns), "two workers in {netns:?}");
                    self.running.insert(*id, (pod.id.uid.clone(), netns.clone()));
                }
                Action::Redirect(id) => assert!(self.running.contains_key(id)),
                Action::Stop(id) => assert!(self.running.remove(id).is_some()),
                Action::Forget(_) => {}
            }
        }
        actions
    }

    fn report(&mut self, id: WorkerId, report: Report) {
        if matches!(report, Report::Ended(_)) {
            self.running.remove(&id);
        }
        self.state.note_worker(id, report, self.now);
    }

    fn report_all(&mut self, report: impl Fn() -> Report) {
        for id in self.running.keys().copied().collect::<Vec<_>>() {
            self.report(id, report());
        }
    }

    fn workers(&mut self) -> Vec<(PodUid, Netns)> {
        self.step();
        self.running.values().cloned().collect()
    }
}

fn crashed() -> Report {
    Report::Ended(Fault::Node("crashed".into()))
}

#[test]
fn only_a_published_pods_sandbox_gets_a_worker_whichever_comes_first() {
    let mut node = Node::with_pods(&[1]);
    node.add_sandbox(2, "b");
    assert_eq!(node.workers(), []);
    node.add_sandbox(1, "a");
    node.state.add_pod(Pod::sample(2));
    assert_eq!(node.workers(), [(uid(1), netns("a")), (uid(2), netns("b"))]);
}

#[test]
fn the_loopback_record_may_name_the_namespace_but_does_not_start_the_worker() {
    let mut node = Node::with_pods(&[1]);
    node.add_record(1, "sandbox", "lo", Some("a"));
    assert_eq!(node.workers(), []);
    node.add_record(1, "sandbox", "eth0", None);
    assert_eq!(node.workers(), [(uid(1), netns("a"))]);
}

#[test]
fn a_namespace_that_another_pods_record_also_names_is_served_for_neither() {
    let mut node = Node::serving();
    node.add_sandbox(2, "a");
    assert_eq!(node.workers(), []);
}

#[test]
fn a_worker_stops_when_its_volume_its_sandbox_or_its_cgroup_goes() {
    let endings: [fn(&mut Node); 3] = [
        |node| node.state.remove_pod(&uid(1)),
        |node| node.remove_sandbox(1, "a"),
        |node| node.state.note_cgroup(&uid(1), false, node.now),
    ];
    for end in endings {
        let mut node = Node::serving();
        end(&mut node);
        assert_eq!(node.workers(), []);
    }
}

#[test]
fn a_pod_is_forgotten_only_long_after_its_cgroup_has_gone() {
    let mut node = Node::with_pods(&[1, 2]);
    for (seconds, second_has_cgroup) in [(0, false), (599, true)] {
        node.now += Duration::from_secs(seconds);
        node.state.note_cgroup(&uid(1), false, node.now);
        node.state.note_cgroup(&uid(2), second_has_cgroup, node.now);
        assert_eq!(node.step(), []);
    }
    node.now += Duration::from_secs(1);
    assert_eq!(node.step(), [Action::Forget(uid(1))]);
}

#[test]
fn a_worker_that_keeps_dying_is_started_ever_more_slowly_until_it_lasts() {
    let mut node = Node::serving();
    let mut wait_after_lasting = |seconds| {
        node.now += Duration::from_secs(seconds);
        node.report_all(crashed);
        assert_eq!(node.step(), []);
        let wait = node.state.next_retry().unwrap() - node.now;
        node.now += wait;
        assert_eq!(node.workers().len(), 1);
        wait.as_millis()
    };
    let waits = [0, 0, 0, 0, 0, 0, 0, 0, 0, 60].map(&mut wait_after_lasting);
    assert_eq!(waits, [50, 100, 200, 400, 800, 1600, 3200, 5000, 5000, 50]);
}

#[test]
fn a_missing_loopback_is_tried_again_and_is_a_failure_only_when_it_lasts() {
    let mut node = Node::with_pods(&[1]);
    node.add_sandbox(1, "a");
    let began = node.now;
    let mut failures = Vec::new();
    for _ in 0..9 {
        let [Action::Start(id, ..)] = node.step()[..] else { panic!("no worker was started") };
        assert!(node.state.is_failure(id, &Fault::Pod("its ports are taken".into())));
        assert!(node.state.is_failure(id, &Fault::Node("crashed".into())));
        assert!(!node.state.is_failure(id, &Fault::NoSandbox));
        if node.state.is_failure(id, &Fault::NoLoopback) {
            failures.push((node.now - began).as_millis());
        }
        node.report(id, Report::Ended(Fault::NoLoopback));
        node.now = node.state.next_retry().unwrap();
    }
    assert_eq!(failures, [6350, 11_350]);
}

#[test]
fn a_second_volume_is_refused_and_its_unpublish_leaves_the_first() {
    let node = Node::serving();
    assert!(matches!(node.state.admit(&uid(1), "csi-1"), Ok(Admission::Known(_))));
    assert!(node.state.admit(&uid(1), "second").is_err());
    assert!(!node.state.has_volume(&uid(1), "second"));
}

#[test]
fn a_new_pod_gets_a_user_that_no_pod_has_or_has_just_had() {
    let mut node = Node::with_pods(&[0, 2, 1]);
    node.state.remove_pod(&uid(1));
    assert_eq!(node.state.admit(&uid(9), "v"), Ok(Admission::New { user: USERS.start + 3 }));
    node.state.add_pod(Pod::sample(65_535));
    assert_eq!(node.state.admit(&uid(9), "v"), Ok(Admission::New { user: USERS.start + 1 }));
}

#[test]
fn a_supervisor_that_gives_way_finishes_its_redirects_and_writes_no_more_until_it_returns() {
    let mut node = Node::with_pods(&[1, 2]);
    node.add_sandbox(1, "a");
    node.step();
    node.state.stand_down();
    assert!(!node.state.is_settled());
    node.report_all(|| Report::Serving);
    assert!(node.state.is_settled());

    node.add_sandbox(2, "b");
    node.state.check_all_again();
    assert_eq!(node.step(), []);
    node.state.take_over(vec![Pod::sample(1), Pod::sample(2)]);
    assert!(matches!(node.step()[..], [Action::Redirect(_), Action::Start(..)]));
}

#[test]
fn only_the_nodes_own_fault_holds_up_an_upgrade() {
    for (report, holds_up) in [
        (Report::Serving, false),
        (Report::Ended(Fault::NoSandbox), false),
        (Report::Ended(Fault::NoLoopback), false),
        (Report::Ended(Fault::Pod("its ports are taken".into())), false),
        (crashed(), true),
    ] {
        let mut node = Node::with_pods(&[1]);
        node.add_sandbox(1, "a");
        let [Action::Start(id, ..)] = node.step()[..] else { panic!("no worker was started") };
        assert!(node.state.why_not_taken_over().is_some());
        node.report(id, report);
        assert_eq!(node.state.why_not_taken_over().is_some(), holds_up);
    }
}

/// The names of namespaces are used again and again here, which no runtime does.
#[test]
fn after_any_events_each_worker_is_in_its_own_pods_namespace_and_in_the_end_each_pod_has_one() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = Node::with_pods(&[]);
        let mut published = BTreeSet::new();
        let mut sandboxes = BTreeSet::new();
        let rightful = |published: &BTreeSet<u32>, sandboxes: &BTreeSet<(u32, &str)>| -> BTreeSet<(PodUid, Netns)> {
            let is_alone = |name| sandboxes.iter().filter(|(_, other)| *other == name).count() == 1;
            let served = sandboxes.iter().filter(|(pod, name)| published.contains(pod) && is_alone(*name));
            served.map(|(pod, name)| (uid(*pod), netns(name))).collect()
        };
        for _ in 0..100 {
            let (pod, name) = (random.u32(0..4), random.choice(["a", "b", "c", "d", "e"]).unwrap());
            let worker = random.choice(node.running.keys().copied());
            match (random.u8(0..10), worker) {
                (0, _) if published.insert(pod) => node.state.add_pod(Pod::sample(pod)),
                (1, _) if published.remove(&pod) => node.state.remove_pod(&uid(pod)),
                (2, _) if sandboxes.insert((pod, name)) => node.add_sandbox(pod, name),
                (3 | 4, _) if sandboxes.remove(&(pod, name)) => node.remove_sandbox(pod, name),
                (5, Some(id)) => node.report(id, Report::Serving),
                (6, Some(id)) => node.report(id, crashed()),
                (7, _) => node.state.stand_down(),
                (8, _) => node.state.take_over(published.iter().map(|pod| Pod::sample(*pod)).collect()),
                _ => node.now += Duration::from_millis(random.u64(0..200)),
            }
            assert!(BTreeSet::from_iter(node.workers()).is_subset(&rightful(&published, &sandboxes)), "seed {seed}");
        }
        node.state.take_over(published.iter().map(|pod| Pod::sample(*pod)).collect());
        node.now += Duration::from_secs(5);
        assert_eq!(BTreeSet::from_iter(node.workers()), rightful(&published, &sandboxes), "seed {seed}");
    }
}
