use ddpeval::{Batch, CallbackResult, Communicator, Config, Model, Status, Tensor, TensorMut};

use crate::{alone, failure, on_ranks, panic_text};

/// A test double. Its buffer is every other element of `statistics`.
#[derive(Default)]
struct Probe<'a> {
    statistics: Vec<f32>,
    weight: [f32; 1],
    calls: Vec<&'static str>,
    fails_in: &'static str,
    panics_in: &'static str,
    sharded: bool,
    shard: Option<usize>,
    calls_on_leaving: Option<&'a Communicator>,
}

impl Probe<'_> {
    fn of(comm: &Communicator) -> Self {
        Self { statistics: vec![2.0 * comm.rank() as f32; 3], ..Self::default() }
    }

    fn pass(&self, method: &str) -> CallbackResult {
        assert!(method != self.panics_in, "broken");
        if method == self.fails_in { Err("refused".into()) } else { Ok(()) }
    }
}

impl Model for Probe<'_> {
    fn enter(&mut self) -> CallbackResult {
        self.pass("enter")?;
        self.calls.push("enter");
        Ok(())
    }

    fn leave(&mut self) -> CallbackResult {
        self.calls.push("leave");
        self.calls_on_leaving.map(Communicator::barrier).transpose()?;
        self.pass("leave")
    }

    fn buffers(&mut self) -> CallbackResult<Vec<(String, TensorMut<'_>)>> {
        self.pass("buffers")?;
        let length = self.statistics.len().div_ceil(2);
        Ok(vec![("statistics".into(), TensorMut::strided(&mut self.statistics, &[length], &[2])?)])
    }

    fn parameters(&self) -> CallbackResult<Vec<(String, Tensor<'_>)>> {
        self.pass("parameters")?;
        Ok(vec![("weight".into(), (&self.weight).into())])
    }

    fn warnings(&self) -> Vec<String> {
        if self.sharded { vec!["first".into(), "second".into()] } else { Vec::new() }
    }

    fn sharded(&self) -> bool {
        self.sharded
    }

    fn model_shard(&self) -> Option<usize> {
        self.shard
    }
}

fn config() -> Config {
    Config::new("sum(input=x)")
}

#[test]
fn ranks_evaluate_with_rank_0s_buffers_and_get_their_own_back() {
    on_ranks(2, |comm| {
        let mut model = Probe::of(comm);
        let own = 2.0 * comm.rank() as f32;
        for finish in [true, false] {
            let session = comm.begin_guarded(&config(), &mut model as &mut dyn Model)?;
            session.update(&Batch::new().input("x", &[1]))?;
            if finish {
                assert_eq!(session.finish()?.warnings(), [""; 0])
            } else {
                drop(session)
            }
            assert_eq!(model.statistics, [own; 3]);
        }
        assert_eq!(model.calls, ["enter", "leave", "enter", "leave"]);
        assert_eq!(comm.begin_guarded(&config(), &mut model)?.model().statistics, [0.0, own, 0.0]);
        Ok(())
    });
}

#[test]
fn a_buffer_that_moved_and_changed_is_warned_of_and_restored() -> ddpeval::Result<()> {
    let comm = alone();
    let mut model = Probe::of(&comm);
    let mut session = comm.begin_guarded(&config(), &mut model)?;
    let old = std::mem::replace(&mut session.model_mut().statistics, vec![7.0; 3]);
    assert!(session.finish()?.warnings().iter().any(|warning| warning.contains("statistics")));
    assert_eq!((model.statistics, old), (vec![0.0, 7.0, 0.0], vec![0.0; 3]));
    Ok(())
}

#[test]
fn a_buffer_that_changed_its_shape_is_an_error_and_is_not_written() -> ddpeval::Result<()> {
    let comm = alone();
    let mut model = Probe::of(&comm);
    let mut session = comm.begin_guarded(&config(), &mut model)?;
    session.model_mut().statistics = vec![7.0];
    failure(session.finish(), Status::CALLBACK_FAILED, "\"statistics\" was float32 [2]");
    assert_eq!((model.statistics, model.calls), (vec![7.0], vec!["enter", "leave"]));
    Ok(())
}

#[test]
fn other_weights_are_refused_unless_the_model_is_sharded() {
    on_ranks(2, |comm| {
        let mut model = Probe { weight: [comm.rank() as f32], ..Probe::of(comm) };
        failure(comm.begin_guarded(&config(), &mut model), Status::DISAGREEMENT, "weight");
        failure(comm.begin_guarded(&Config::new("nothing"), &mut model), Status::BAD_INPUT, "nothing");
        assert_eq!(model.calls, ["enter", "leave", "enter", "leave"]);
        model.sharded = true;
        let session = comm.begin_guarded(&config(), &mut model)?;
        assert_eq!(session.model().statistics, Probe::of(comm).statistics);
        assert_eq!(session.finish()?.warnings()[..2], ["first", "second"]);
        Ok(())
    });
}

#[test]
fn a_method_that_fails_or_panics_reaches_all_ranks() {
    on_ranks(2, |comm| {
        for method in ["enter", "buffers", "parameters", "leave"] {
            let evaluate = |model: &mut Probe| comm.begin_guarded(&config(), model)?.finish();
            let culprit = if comm.rank() == 1 { method } else { "" };
            let mut failing = Probe { fails_in: culprit, ..Probe::of(comm) };
            assert_eq!(failure(evaluate(&mut failing), Status::CALLBACK_FAILED, "refused").rank(), Some(1));
            let mut panicking = Probe { panics_in: culprit, ..Probe::of(comm) };
            if comm.rank() == 1 {
                assert_eq!(panic_text(|| evaluate(&mut panicking)), "broken");
            } else {
                failure(evaluate(&mut panicking), Status::CALLBACK_FAILED, "panicked: broken");
            }
            for model in [failing, panicking] {
                assert_eq!(model.calls, if culprit == "enter" { &[][..] } else { &["enter", "leave"] });
                assert_eq!(model.statistics, Probe::of(comm).statistics);
            }
        }
        comm.barrier()
    });
}

#[test]
fn a_panic_in_leave_while_unwinding_does_not_abort() {
    let comm = alone();
    let mut model = Probe { panics_in: "leave", ..Probe::of(&comm) };
    let first = panic_text(|| {
        let _session = comm.begin_guarded(&config(), &mut model).unwrap();
        panic!("first");
    });
    assert_eq!((first, model.calls), ("first", vec!["enter", "leave"]));
}

#[test]
fn a_callback_that_uses_its_communicator_gets_an_error() -> ddpeval::Result<()> {
    let comm = alone();
    let mut model = Probe { calls_on_leaving: Some(&comm), ..Probe::of(&comm) };
    failure(comm.begin_guarded(&config(), &mut model)?.finish(), Status::CALLBACK_FAILED, "a callback used");
    comm.barrier()
}

#[test]
fn ranks_that_hold_the_same_shard_are_compared_and_get_its_lowest_ranks_buffers() {
    on_ranks(3, |comm| {
        let shard = comm.rank().min(1);
        let mut model = Probe { shard: Some(shard), weight: [shard as f32], ..Probe::of(comm) };
        let session = comm.begin_guarded(&config(), &mut model)?;
        assert_eq!(session.model().statistics[0], 2.0 * shard as f32);
        session.finish()?;
        model.weight = [comm.rank() as f32];
        failure(comm.begin_guarded(&config(), &mut model), Status::DISAGREEMENT, "rank 2 has other weights");
        Ok(())
    });
}
