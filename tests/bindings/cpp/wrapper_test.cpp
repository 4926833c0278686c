// Runs as three processes, as C++17.
#include <ddpeval.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <thread>

#include "failure.hpp"

struct OwnHalf {
    std::uint16_t bits;
};

// As programs for version 1.0 may.
namespace ddpeval {
inline namespace v1 {
template <> constexpr ddpeval_dtype dtype_of<OwnHalf>() { return dtype_of<Float16>(); }
} // namespace v1
} // namespace ddpeval
static_assert(ddpeval::dtype_of<OwnHalf>().code == DDPEVAL_FLOAT);

namespace {

using ddpeval::Communicator;
using ddpeval::CustomMetric;
using ddpeval::Inputs;
using ddpeval::Session;
using ddpeval::Values;
using Doubles = std::vector<double>;
using Integers = std::vector<std::int64_t>;
using Strings = std::vector<std::string>;

static_assert(std::is_constructible_v<ddpeval::MutableTensor, std::vector<float> &>);
static_assert(!std::is_constructible_v<ddpeval::MutableTensor, const std::vector<float> &>);
static_assert(!std::is_constructible_v<ddpeval::MutableTensor, const float *, ddpeval::Shape>);
static_assert(!std::is_constructible_v<ddpeval::MutableTensor, Strings &>);
static_assert(std::is_same_v<ddpeval::v1::Session, Session>);
static_assert(!std::is_copy_constructible_v<Session> && !std::is_copy_constructible_v<Communicator>);

Communicator &world() {
    static Communicator comm;
    return comm;
}

double sum_of_ranks() {
    Session session(world(), {"sum(input=x)"});
    session.update({{"x", Integers{world().rank()}}});
    return session.finish().scalar("sum");
}

/// Its one buffer starts as the rank. `failing` names the function that throws.
struct FakeModel : ddpeval::Model {
    std::array<int, 1> buffer{world().rank()};
    std::array<float, 2> weights{1, 2};
    std::string calls;
    std::string failing;

    void note(const std::string &call) {
        calls += call + " ";
        if (call == failing) {
            throw std::runtime_error(call + " broke");
        }
    }
    State state() override {
        note("state");
        return {{{"buffer", buffer}}, {{"weights", weights}}, {"first doubt", "second doubt"}};
    }
    void enter() override { note("enter"); }
    void leave() override { note("leave"); }
};

void padded_shards_give_one_result_with_all_its_parts(void **) {
    const std::array<Integers, 3> ids{{{0, 3}, {1, 0}, {2, 1}}};
    const std::array<Integers, 3> predictions{{{0, 0}, {1, 0}, {1, 1}}};
    const std::array<Integers, 3> targets{{{0, 1}, {1, 0}, {1, 1}}};
    const auto rank = static_cast<std::size_t>(world().rank());
    Session session(world(), {"right=accuracy, confusion_matrix", "task=multiclass, num_classes=2", 4});
    session.update({{"prediction", predictions[rank]}, {"target", targets[rank]}, {"id", ids[rank]}});
    const ddpeval::Result result = session.finish();

    assert_true(result.scalar("right") == 0.75);
    assert_true(result.tensor("confusion_matrix").to_vector<std::int64_t>() == (Integers{1, 0, 1, 2}));
    const ddpeval::Entry first = result.entries().at(0);
    assert_true(first.name == "right" && first.metric == "accuracy" && first.kind == DDPEVAL_KIND_SCALAR);
    const ddpeval::Coverage coverage = result.coverage();
    assert_true(coverage.samples == 4 && coverage.duplicates == 2 && coverage.missing == 0);
    assert_true(coverage.per_rank == (Integers{2, 1, 1}) && result.coverage_checked());
    const auto &[samples, duplicates, missing, per_rank] = coverage; // as programs for version 1.0 may
    assert_true(samples == 4 && per_rank.size() == 3);
    assert_non_null(std::strstr(result.json().c_str(), "\"right\""));
    assert_non_null(std::strstr(result.table({"cat", "dog"}).c_str(), "dog"));
    assert_fails(DDPEVAL_BAD_INPUT, "wrong", [&] { result.scalar("wrong"); });
    assert_fails(DDPEVAL_BAD_INPUT, "finished", [&] { session.finish(); });
}

void every_setting_reaches_the_library(void **) {
    const auto evaluate = [](const ddpeval::Config &config, std::size_t samples) {
        Session session(world(), config);
        session.update({{"x", Integers(samples, 1)}});
        return session.finish();
    };
    ddpeval::Config config{"sum(input=x)"};
    config.dataset_size = 0;
    assert_fails(DDPEVAL_BAD_COVERAGE, "", [&] { evaluate(config, 1); });
    config.dataset_size = 5;
    config.allow_missing = true;
    assert_int_equal(evaluate(config, 1).coverage().missing, 2);
    config.shard_block = 1;
    assert_true(evaluate(config, 2).scalar("sum") == 5);
    config.step = world().rank();
    assert_fails(DDPEVAL_DISAGREEMENT, "step", [&] { evaluate(config, 2); });

    ddpeval::Config keeping{"gather(input=x)"};
    keeping.memory_limit = 1000;
    assert_fails(DDPEVAL_LIMIT_EXCEEDED, "", [&] { evaluate(keeping, 100000); });
    keeping.threads = -3;
    assert_fails(DDPEVAL_BAD_INPUT, "threads is -3", [&] { evaluate(keeping, 2); });

    ddpeval::Config conflicting{"mse"};
    conflicting.allow_conflicts = true;
    Session session(world(), conflicting);
    const std::vector<double> target{2.0 + world().rank()};
    session.update({{"prediction", std::vector<double>{0}}, {"target", target}, {"id", Integers{0}}});
    assert_true(session.finish().scalar("mse") == 4);
}

void views_carry_type_and_strides(void **) {
    const std::array<ddpeval::Float16, 1> half{{{0x3e00}}};
    const std::array<ddpeval::BFloat16, 1> brain{{{0x4020}}};
    const std::array<std::uint8_t, 3> bytes{200, 9, 100};
    Communicator alone = Communicator::alone();
    Session session(alone, {"h=sum(input=h), b=sum(input=b), u=sum(input=u)"});
    session.update({{"h", half}, {"b", brain}, {"u", {bytes.data(), {1, 2}, {0, 2}}}});
    const ddpeval::Result result = session.finish();
    assert_true(result.scalar("h") == 1.5 && result.scalar("b") == 2.5 && result.scalar("u") == 300);

    const Integers six{0, 1, 2, 3, 4, 5};
    const ddpeval::Tensor transposed(six.data(), {3, 2}, {1, 3});
    assert_true(transposed.to_vector<std::int64_t>() == (Integers{0, 3, 1, 4, 2, 5}));
    assert_fails(DDPEVAL_BAD_INPUT, "int64, not float32", [&] { transposed.elements<float>(); });
    assert_fails(DDPEVAL_BAD_INPUT, "holds 6", [&] { return ddpeval::Tensor(six, {4, 2}); });
    assert_fails(DDPEVAL_BAD_INPUT, "1 strides", [&] { return ddpeval::Tensor(six.data(), {3, 2}, {1}); });
}

void a_peek_gives_the_result_so_far_and_the_session_goes_on(void **) {
    Session session(world(), {"sum(input=x)"});
    session.update({{"x", Integers{1}}});
    assert_true(session.peek().scalar("sum") == 3);
    session.update({{"x", Integers{1}}});
    if (world().rank() == 1) {
        assert_true(session.peek_local().scalar("sum") == 2);
    }
    const ddpeval::Result result = session.finish();
    assert_true(result.scalar("sum") == 6 && !result.coverage_checked());
    assert_fails(DDPEVAL_BAD_INPUT, "finished", [&] { session.peek(); });
    assert_fails(DDPEVAL_BAD_INPUT, "finished", [&] { session.save(); });
}

void a_saved_evaluation_resumes_with_the_samples_that_remain(void **) {
    Communicator &comm = world();
    const std::array<double, 6> losses{1, 2, 4, 8, 16, 32};
    const std::int64_t first = comm.shard(6).first;
    ddpeval::Config config{"sum(input=loss)"};
    config.dataset_size = 6;

    config.first_index = first;
    Session stopped(comm, config);
    stopped.update({{"loss", {&losses[first], {1}}}});
    const std::string state = stopped.save(); // bytes, for a file

    config.first_index.reset();
    Session session(comm, config);
    session.load(state);
    const std::vector<std::int64_t> ids = session.remaining().ids;
    for (std::size_t place = comm.rank(); place < ids.size(); place += comm.size()) {
        session.update({{"loss", {&losses[ids[place]], {1}}}, {"id", {&ids[place], {1}}}});
    }

    assert_true(ids == (Integers{1, 3, 5}) && session.remaining().ids.empty());
    assert_fails(DDPEVAL_BAD_COVERAGE, "loaded twice", [&] { session.load(state); });
    assert_fails(DDPEVAL_BAD_INPUT, "cut short", [&] { session.load(state.substr(0, state.size() - 1)); });
    assert_fails(DDPEVAL_BAD_INPUT, "0 bytes", [&] { session.load({}); });
    assert_true(session.finish().scalar("sum") == 63 && stopped.peek().scalar("sum") == 21);
    assert_fails(DDPEVAL_BAD_COVERAGE, "", [&] { stopped.finish(); });
}

void two_attempts_at_one_share_are_refused(void **) {
    Communicator alone = Communicator::alone();
    ddpeval::Config config{"sum(input=x)"};
    Session merged(alone, config);
    config.first_index = 0;
    for (const std::size_t samples : {1, 2}) {
        Session attempt(alone, config);
        attempt.update({{"x", Integers(samples, 1)}});
        merged.load(attempt.save());
    }
    assert_fails(DDPEVAL_BAD_COVERAGE, "merge only one state of each share", [&] { merged.finish(); });
}

void strings_serve_as_ids_groups_and_inputs(void **) {
    const std::vector<double> losses{1, 2, 4};
    const std::vector<std::string> files{"b.png", "a.png", "c.png"};
    const std::array<std::string_view, 3> sites{"Zürich", "", "Zürich"};
    Session session(world(), {"mean(input=loss, by=group)"});
    session.update({{"loss", losses}, {"id", files}, {"group", sites}});
    const ddpeval::Result result = session.finish();
    const std::vector<std::string> groups = result.strings("mean.groups");
    assert_true(groups == (Strings{"", "Zürich"}) && result.coverage().duplicates == 6);
    assert_true(result.tensor("mean.by_group").to_vector<double>() == (std::vector<double>{2, 2.5}));
    assert_fails(DDPEVAL_BAD_INPUT, "not text", [&] { result.strings("mean"); });

    Session answers(world(), {"exact_match"});
    answers.update({{"prediction", Strings{}}, {"target", Strings{}}});
    answers.update({{"prediction", Strings{"yes", "no"}}, {"target", std::array{"yes", "none"}}});
    assert_true(answers.finish().scalar("exact_match") == 0.5);

    Session numbers(world(), {"mean(input=x)"});
    assert_fails(DDPEVAL_BAD_INPUT, "text", [&] { numbers.update({{"x", files}}); });
    assert_fails(DDPEVAL_BAD_INPUT, "text", [&] { numbers.finish(); });
    assert_fails(DDPEVAL_BAD_INPUT, "is text", [&] { world().gather(files); });
}

void the_pieces_of_a_sample_are_joined_and_remaining_warns_of_them(void **) {
    const Integers piece{world().rank()};
    Session session(world(), {"sum(input=x)", "", 1});
    session.update({{"x", piece}, {"id", Integers{0}}, {"piece", piece}});
    assert_non_null(std::strstr(session.remaining().warnings.at(0).c_str(), "pieces"));
    const ddpeval::Result result = session.finish();
    assert_true(result.scalar("sum") == 3 && result.coverage().samples == 1);
}

void both_kinds_of_custom_metric_count_each_sample_once_and_survive_json(void **) {
    const auto hinge = [](const ddpeval::Inputs &batch) {
        std::vector<double> losses = batch["prediction"].to_vector<double>();
        const std::vector<int> signs = batch["target"].to_vector<int>();
        for (std::size_t i = 0; i < losses.size(); ++i) {
            losses[i] = std::max(0.0, 1 - losses[i] * signs[i]);
        }
        return losses;
    };
    const auto spread = [](const ddpeval::Inputs &rows) -> ddpeval::Values {
        std::vector<double> scores = rows["prediction"].to_vector<double>();
        std::sort(scores.begin(), scores.end());
        return {{"median", scores[scores.size() / 2]}, {"range", scores.back() - scores.front()}};
    };
    ddpeval::Config config{"hinge(highest=2), spread"};
    config.custom_metrics = {ddpeval::CustomMetric::from_samples("hinge", "prediction, target", hinge),
                             ddpeval::CustomMetric::from_rows("spread", "prediction", spread)};

    Session begun(world(), config);
    config = {};
    Session session(std::move(begun));
    const std::array<double, 5> scores{0.5, -2, 3, 0.25, 1};
    const std::array<int, 5> signs{1, 1, 1, -1, -1};
    for (const int id : {world().rank(), (world().rank() + 3) % 5}) {
        session.update({{"prediction", {&scores[id], {1}}}, {"target", {&signs[id], {1}}}, {"id", {&id, {1}}}});
    }
    const ddpeval::Result computed = session.finish();
    for (const ddpeval::Result &result : {computed, ddpeval::Result::from_json(computed.json())}) {
        assert_true(result.json() == computed.json() && result.coverage().duplicates == 1);
        assert_true(result.scalar("hinge") == (0.5 + 3 + 0 + 1.25 + 2) / 5);
        assert_true(result.scalar("spread.median") == 0.5 && result.scalar("spread.range") == 5);
        assert_true(result.tensor("hinge.highest").to_vector<double>() == (Doubles{3, 2}));
        assert_true(result.tensor("hinge.highest.ids").to_vector<std::int64_t>() == (Integers{1, 4}));
    }
    assert_fails(DDPEVAL_BAD_INPUT, "JSON", [&] { ddpeval::Result::from_json(computed.json().substr(0, 40)); });
    assert_fails(DDPEVAL_BAD_INPUT, "JSON", [&] { ddpeval::Result::from_json({}); });
}

void a_comparison_is_paired(void **) {
    const auto mean_of = [](const char *metric, int gain) {
        Session session(world(), ddpeval::Config{metric});
        for (int id = world().rank(); id < 100; id += world().size()) {
            const int x = id + gain;
            session.update({{"x", {&x, {1}}}, {"id", {&id, {1}}}});
        }
        return session.finish();
    };
    const ddpeval::Result a = mean_of("mean(input=x, interval=0.95)", 0);
    const ddpeval::Result difference = ddpeval::compare(a, mean_of("mean(input=x, interval=0.95)", 1));
    assert_true(a.scalar("mean.stderr") > 2 && difference.scalar("mean.stderr") < 1e-9);
    assert_true(difference.scalar("mean") == 1 && difference.scalar("mean.p_value") < 1e-9);
    assert_fails(DDPEVAL_BAD_INPUT, "no resamples", [&] { ddpeval::compare(a, mean_of("mean(input=x)", 1)); });
}

/// Rank 1 alone has a batch.
ddpeval::Result evaluate_own(const char *metrics, const CustomMetric &metric,
                             const std::vector<ddpeval::Named<ddpeval::Tensor>> &batch) {
    ddpeval::Config config{metrics};
    config.custom_metrics = {metric};
    Session session(world(), config);
    if (world().rank() == 1) {
        session.update(batch);
    }
    return session.finish();
}

void a_function_takes_strides_and_text_and_gives_any_shape(void **) {
    const auto moments = [](const Inputs &batch) -> Values {
        Integers columns;
        for (const std::int64_t x : batch["X"].to_vector<std::int64_t>()) {
            columns.insert(columns.end(), {x, x * x});
        }
        return {columns, {batch["x"].shape()[0], 2}};
    };
    const auto variance = [](const Doubles &means) -> Values {
        return {{"", means[1] - means[0] * means[0]},
                {"means", means},
                {"of", std::map<std::string, double>{{"x", means[0]}}}};
    };
    const Integers x{1, 100, 3, 100, 5, 100, 7};
    const ddpeval::Result result =
        evaluate_own("own", CustomMetric::from_samples("own", "x", moments, variance), {{"x", {x.data(), {4}, {2}}}});
    assert_true(result.scalar("own") == 5 && result.scalar("own.of.x") == 4);
    assert_true(result.tensor("own.means").to_vector<double>() == (Doubles{4, 21}));

    const auto is_rome = [](const Inputs &batch) {
        assert_fails(DDPEVAL_BAD_INPUT, "no input \"id\"", [&] { return batch["id"]; });
        assert_fails(DDPEVAL_BAD_INPUT, "not text", [&] { batch.strings("word.offsets"); });
        std::vector<bool> found;
        for (const std::string &word : batch.strings("word")) {
            found.push_back(word == "Rome");
        }
        return found;
    };
    const ddpeval::Result each =
        evaluate_own("own(by=id, highest=1)", CustomMetric::from_samples("own", "word", is_rome),
                     {{"word", Strings{"Zürich", "", "Rome"}}, {"id", Strings{"c", "a", "b"}}});
    assert_true(each.strings("own.groups") == (Strings{"a", "b", "c"}) &&
                each.strings("own.highest.ids") == Strings{"b"});
    assert_true(each.tensor("own.by_group").to_vector<double>() == (Doubles{0, 1, 0}));
}

void an_exception_in_a_function_reaches_all_ranks(void **) {
    const auto same = [](const Inputs &batch) { return Values(batch["x"]); };
    const auto broken = [](const auto &) -> double { throw std::runtime_error("no luck"); };
    for (const CustomMetric &metric :
         {CustomMetric::from_samples("own", "x", broken), CustomMetric::from_samples("own", "x", same, broken),
          CustomMetric::from_rows("own", "x", broken)}) {
        assert_fails(DDPEVAL_CALLBACK_FAILED, "no luck", [&] { evaluate_own("own", metric, {{"x", Doubles{1}}}); });
    }
    assert_fails(DDPEVAL_BAD_INPUT, "must have either",
                 [&] { evaluate_own("own", CustomMetric::from_rows("own", "x", nullptr), {}); });
    assert_true(evaluate_own("own", CustomMetric::from_samples("own", "x", same), {{"x", Doubles{1}}}).scalar("own") ==
                1);
}

void collectives_work_in_place_and_gathered_rows_outlive_their_result(void **) {
    Communicator &comm = world();
    Integers values{comm.rank(), 1};
    comm.allreduce(values);
    assert_true(values == (Integers{3, 3}));
    values = {comm.rank(), -comm.rank()};
    comm.allreduce(values, ddpeval::Operation::max);
    assert_true(values == (Integers{2, 0}));
    values = {comm.rank(), comm.rank()};
    comm.broadcast(values, 1);
    assert_true(values == (Integers{1, 1}));
    assert_true(comm.any(comm.rank() == 2) && !comm.any(false));
    assert_int_equal(comm.shard(6).first, 2 * comm.rank());
    comm.barrier();

    const Integers row(static_cast<std::size_t>(comm.rank()), comm.rank());
    const ddpeval::Tensor rows = (comm.rank() == 0 ? comm.gather(nullptr, DDPEVAL_ALL_RANKS, -1)
                                                   : comm.gather({row, {1, comm.rank()}}, DDPEVAL_ALL_RANKS, -1))
                                     .tensor("rows");
    assert_true(rows.shape() == (Integers{2, 2}) && rows.to_vector<std::int64_t>() == (Integers{1, -1, 2, 2}));
}

void an_exception_on_one_rank_ends_the_session_on_all(void **) {
    FakeModel model;
    const auto evaluate = [&] {
        Session session(world(), {"sum(input=x)"}, model);
        if (world().rank() == 1) {
            throw ddpeval::Error(DDPEVAL_INTERNAL, "the loader broke");
        }
        session.finish();
    };
    if (world().rank() == 1) {
        assert_fails(DDPEVAL_INTERNAL, "the loader broke", evaluate);
    } else {
        const ddpeval::Error error = assert_fails(DDPEVAL_ABANDONED, "an exception was thrown", evaluate);
        assert_true(error.rank() == 1 && !error.poisoned());
    }
    assert_string_equal(model.calls.c_str(), "state enter leave ");
    assert_int_equal(model.buffer[0], world().rank());
    assert_true(sum_of_ranks() == 3);
}

void run_tells_the_other_ranks_what_was_thrown(void **) {
    const auto evaluate = [](bool breaks) {
        const auto next_batch = [&] { return breaks ? throw std::out_of_range("no file 7.png") : Doubles{1}; };
        ddpeval::Session session(world(), {"sum(input=loss)"});
        const ddpeval::Result result = session.run([&] { session.update({{"loss", next_batch()}}); });
        return result.scalar("sum");
    };
    if (world().rank() == 1) {
        std::string thrown;
        try {
            evaluate(true);
        } catch (const std::out_of_range &exception) {
            thrown = exception.what();
        }
        assert_string_equal(thrown.c_str(), "no file 7.png");
    } else {
        assert_fails(DDPEVAL_ABANDONED, "rank 1 left the evaluation after 0 batches: no file 7.png",
                     [&] { evaluate(false); });
    }
    assert_true(evaluate(false) == 3);
}

void a_group_has_its_parents_callback_and_names_the_worlds_ranks(void **) {
    ddpeval::CommConfig config;
    const auto interrupts = std::make_shared<bool>(false);
    config.interrupted = [interrupts] { return *interrupts; };
    std::optional<Communicator> group = Communicator(config).split(world().rank() == 0 ? -1 : 7, -world().rank());
    assert_true(group.has_value() == (world().rank() != 0));
    if (group) {
        assert_true(group->size() == 2 && group->rank() == 2 - world().rank());
        group->barrier();
    }
    world().barrier();
    if (group && world().rank() == 2) {
        *interrupts = true;
        assert_int_equal(assert_fails(DDPEVAL_CANCELLED, "rank 2 on", [&] { group->barrier(); }).rank(), 2);
    }
    world().barrier();
}

void ranks_that_hold_the_same_shard_are_compared(void **) {
    FakeModel model;
    ddpeval::Config config{"sum(input=x)"};
    config.model_shard = std::min(world().rank(), 1);
    model.weights[0] = static_cast<float>(std::min(world().rank(), 1));
    Session session(world(), config, model);
    assert_int_equal(model.buffer[0], std::min(world().rank(), 1));
    session.finish();
    model.weights[1] = static_cast<float>(world().rank());
    assert_fails(DDPEVAL_DISAGREEMENT, "rank 2 has other weights than rank 1",
                 [&] { Session(world(), config, model); });
}

void the_log_goes_to_a_function_until_that_is_replaced(void **) {
    const auto lines = std::make_shared<Strings>();
    ddpeval::set_log_callback(
        [lines](ddpeval::LogLevel level, int rank, std::string_view message) {
            lines->push_back(std::to_string(static_cast<int>(level)) + " " + std::to_string(rank) + " " += message);
            throw std::runtime_error("this is dropped");
        },
        ddpeval::LogLevel::info);
    sum_of_ranks();
    ddpeval::set_log_callback(nullptr);
    assert_int_equal(lines.use_count(), 1);
    assert_int_equal(lines->back().find("2 " + std::to_string(world().rank()) + " ddpeval_finish took "), 0);
}

void a_guarded_model_has_rank_zeros_buffers_until_the_end(void **) {
    FakeModel model;
    Session begun(world(), {"sum(input=x)"}, model);
    Session session(std::move(begun));
    assert_int_equal(model.buffer[0], 0);
    const std::vector<std::string> warnings = session.finish().warnings();
    assert_int_equal(model.buffer[0], world().rank());
    for (const char *doubt : {"first doubt", "second doubt"}) {
        assert_int_equal(std::count(warnings.begin(), warnings.end(), doubt), 1);
    }

    model.weights[1] = world().rank() == 2 ? 3 : 2;
    ddpeval::Config config{"sum(input=x)"};
    assert_fails(DDPEVAL_DISAGREEMENT, "weights", [&] { return Session(world(), config, model); });
    config.sharded = true;
    Session sharded(world(), config, model);
    assert_int_equal(model.buffer[0], world().rank());
    sharded.finish();
}

void a_model_that_throws_on_one_rank_fails_all(void **) {
    for (const std::string function : {"state", "enter"}) {
        FakeModel model;
        model.failing = world().rank() == 2 ? function : "";
        const auto begin = [&] { return Session(world(), {"sum(input=x)"}, model); };
        assert_int_equal(assert_fails(DDPEVAL_CALLBACK_FAILED, (function + " broke").c_str(), begin).rank(), 2);
        assert_true((model.calls.find("leave") == std::string::npos) == (world().rank() == 2));
    }
    assert_true(sum_of_ranks() == 3);
}

/// A second communicator over the same processes, by the allgather callback.
Communicator rejoin(std::function<bool()> interrupted = {}) {
    ddpeval::CommConfig config;
    config.rank = world().rank();
    config.world_size = world().size();
    config.interrupted = std::move(interrupted);
    config.allgather = [](const void *mine, void *all, std::size_t bytes) {
        const auto size = static_cast<std::int64_t>(bytes);
        const ddpeval::Tensor rows = world().gather({static_cast<const std::uint8_t *>(mine), {size}}).tensor("rows");
        std::memcpy(all, rows.elements<std::uint8_t>(), rows.element_count());
    };
    return Communicator(std::move(config));
}

void a_wait_ends_on_an_interrupt_or_a_cancel(void **) {
    for (const bool by_callback : {true, false}) {
        bool stop = false;
        Communicator made = rejoin([&stop] { return stop; });
        Communicator comm(std::move(made));
        world().barrier();
        if (comm.rank() == 0) {
            stop = by_callback;
            std::thread canceller([&] { by_callback ? void() : comm.cancel(); });
            assert_true(assert_fails(DDPEVAL_CANCELLED, "", [&] { comm.barrier(); }).poisoned());
            canceller.join();
        }
        world().barrier();
    }
}

void an_allgather_that_throws_fails_with_its_message(void **) {
    ddpeval::CommConfig config;
    config.world_size = 2;
    config.allgather = [](const void *, void *, std::size_t) { throw std::runtime_error("no group"); };
    assert_fails(DDPEVAL_CALLBACK_FAILED, "no group", [&] { return Communicator(config); });
}

void a_session_may_outlive_its_communicator(void **) {
    std::optional<Communicator> comm = Communicator::alone();
    FakeModel model;
    {
        const Session session(*comm, {"sum(input=x)"}, model);
        comm.reset();
    }
    assert_string_equal(model.calls.c_str(), "state enter leave ");
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(padded_shards_give_one_result_with_all_its_parts),
        cmocka_unit_test(every_setting_reaches_the_library),
        cmocka_unit_test(views_carry_type_and_strides),
        cmocka_unit_test(a_peek_gives_the_result_so_far_and_the_session_goes_on),
        cmocka_unit_test(a_saved_evaluation_resumes_with_the_samples_that_remain),
        cmocka_unit_test(two_attempts_at_one_share_are_refused),
        cmocka_unit_test(strings_serve_as_ids_groups_and_inputs),
        cmocka_unit_test(the_pieces_of_a_sample_are_joined_and_remaining_warns_of_them),
        cmocka_unit_test(both_kinds_of_custom_metric_count_each_sample_once_and_survive_json),
        cmocka_unit_test(a_comparison_is_paired),
        cmocka_unit_test(a_function_takes_strides_and_text_and_gives_any_shape),
        cmocka_unit_test(an_exception_in_a_function_reaches_all_ranks),
        cmocka_unit_test(collectives_work_in_place_and_gathered_rows_outlive_their_result),
        cmocka_unit_test(an_exception_on_one_rank_ends_the_session_on_all),
        cmocka_unit_test(run_tells_the_other_ranks_what_was_thrown),
        cmocka_unit_test(a_group_has_its_parents_callback_and_names_the_worlds_ranks),
        cmocka_unit_test(ranks_that_hold_the_same_shard_are_compared),
        cmocka_unit_test(the_log_goes_to_a_function_until_that_is_replaced),
        cmocka_unit_test(a_guarded_model_has_rank_zeros_buffers_until_the_end),
        cmocka_unit_test(a_model_that_throws_on_one_rank_fails_all),
        cmocka_unit_test(a_wait_ends_on_an_interrupt_or_a_cancel),
        cmocka_unit_test(an_allgather_that_throws_fails_with_its_message),
        cmocka_unit_test(a_session_may_outlive_its_communicator),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
