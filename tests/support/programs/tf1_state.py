"""Variables, scopes, optimizers and checkpoints."""

import os
import tempfile

import numpy as np

from tests.support.programs.sessions import described, isolated, names, run  # noqa: F401
from tests.support.recordings import numbers, raises


def variables(tf):
    first = tf.Variable(tf.random_normal([3]), name="first")
    twice, third = tf.Variable(first.initialized_value() * 2), tf.Variable(first + 1, False)
    yield raises(tf.errors.FailedPreconditionError, first.eval)
    yield run(tf, tf.is_variable_initialized(first))
    tf.initialize_all_variables().run()
    yield run(tf, [twice - first * 2, third - first]), names(tf.trainable_variables())
    count = tf.Variable(0, name="count")
    run(tf, count.initializer)
    step = tf.assign(count, count + 1)
    yield [run(tf, step) for _ in range(3)], run(tf, count.assign_sub(5)), described(step)
    count.load(7)
    with tf.control_dependencies([tf.assign_add(count, 1)]):
        later = tf.identity(count)
    yield later.eval(), later.eval(), run(tf, count * 2, {count: 50}), count.eval()
    run(tf, tf.group(*(tf.assign_add(count, more, use_locking=True) for more in (1, 10))))
    yield count.eval()
    with tf.Session() as other:
        yield raises(tf.errors.FailedPreconditionError, other.run, count)
    yield raises(RuntimeError, other.run, count), raises(ValueError, tf.assign, first, [1.0])
    given = tf.placeholder(tf.float32, [2])
    fed = tf.Variable(given)
    run(tf, fed.initializer, {given: [1, 2]})
    fed.eval()[:] = 0
    yield fed.eval(), raises(ValueError, tf.Variable, tf.placeholder(tf.float32, [None]))


def scopes(tf):
    with tf.variable_scope("a", initializer=tf.constant_initializer(2)) as outer:
        v = tf.get_variable("v", [2])
        with tf.name_scope("ops"), tf.variable_scope("b"):
            made = [tf.get_variable("v", []), tf.Variable(1, name="v"), v + 1]
        yield raises(ValueError, tf.get_variable, "v", [2])
        outer.reuse_variables()
        yield tf.get_variable("v") is v, raises(ValueError, tf.get_variable, "v", [3])
        yield raises(ValueError, tf.get_variable, "new", [1])
    for _ in range(2):
        with tf.variable_scope("a", reuse=tf.AUTO_REUSE):
            made += [tf.get_variable("w", initializer=[1.0, 2]), tf.layers.dense(v[None], 1)]
        with tf.variable_scope(None, "default"):
            made.append(tf.get_variable("v", [1], tf.int32))
    with tf.variable_scope("c"), tf.variable_scope(outer) as again:
        made.append(tf.get_variable("v") * 2)
    yield names(made), again.name, again.reuse, outer.original_name_scope
    yield names(tf.global_variables()), names(tf.get_collection("trainable_variables", "a/b"))
    tf.global_variables_initializer().run()
    yield run(tf, made[:4]), raises(ValueError, tf.get_variable, "shapeless")


def initializers(tf):
    made = [
        None, tf.zeros_initializer, tf.ones_initializer(), tf.constant_initializer(0.5),
        tf.random_normal_initializer(1, 0.5), tf.truncated_normal_initializer(stddev=0.5),
        tf.random_uniform_initializer(-1, 3), tf.glorot_normal_initializer(),
        tf.variance_scaling_initializer(20.0, "fan_out"), tf.initializers.he_normal(),
    ]  # fmt: skip
    found = [tf.get_variable(f"v{at}", [3, 3, 100, 200], None, one) for at, one in enumerate(made)]
    tf.global_variables_initializer().run()
    for values in run(tf, found):
        yield round(float(values.mean()), 1) + 0, round(float(np.log(values.std() + 1e-9)) * 3)


def optimizers(tf):
    train = tf.train
    for make in (
        train.GradientDescentOptimizer, train.AdamOptimizer, train.RMSPropOptimizer,
        train.AdagradOptimizer, train.AdadeltaOptimizer, lambda r: train.MomentumOptimizer(r, 0.9),
        lambda r: train.MomentumOptimizer(r, 0.5, use_nesterov=True),
        lambda r: train.RMSPropOptimizer(r, 0.8, 0.5, 1e-3, centered=True),
        lambda r: train.AdamOptimizer(r, 0.5, 0.9, 1e-2),
    ):  # fmt: skip
        for dtype in (np.float32, np.float64):
            with tf.Graph().as_default(), tf.Session():
                w, unused = tf.Variable(numbers(3, dtype=dtype), name="w"), tf.Variable(1.0)
                count = train.get_or_create_global_step()
                optimizer = make(train.exponential_decay(0.1, count, 2, 0.5, staircase=True))
                loss = tf.reduce_sum(w**4)
                step = optimizer.minimize(loss, count)
                tf.global_variables_initializer().run()
                history = [run(tf, [step, loss])[1] for _ in range(4)]
                yield np.float32([*history, *w.eval(), unused.eval(), count.eval()])
                yield step.name, names(tf.global_variables()), optimizer.get_slot_names()


def steps_in_parts(tf):
    a = tf.Variable([1.0, -2.0], constraint=lambda new: tf.clip_by_value(new, -1.5, 1.5))
    b, table = tf.Variable(3.0), tf.Variable(numbers(4, 2))
    loss = tf.reduce_sum((a * b + tf.nn.embedding_lookup(table, [1, 1, 3])) ** 2)
    rate, count = tf.placeholder(tf.float32), tf.Variable(0, trainable=False)
    optimizer = tf.train.GradientDescentOptimizer(rate)
    pairs = [(tf.clip_by_value(g, -5, 5), x) for g, x in optimizer.compute_gradients(loss, [a, b])]
    average = tf.train.ExponentialMovingAverage(0.9, count)
    with tf.control_dependencies([optimizer.apply_gradients(pairs, count)]):
        step = average.apply([b])
    only_table = optimizer.minimize(loss, var_list=[table])
    tf.global_variables_initializer().run()
    for _ in range(3):
        step.run({rate: 0.01}), only_table.run({rate: 0.1})
        yield run(tf, [a, b, table, count])
    yield sorted(average.variables_to_restore()), only_table.name, only_table.type
    yield raises(ValueError, optimizer.minimize, tf.constant(1.0))


def rates(tf):
    step = tf.placeholder(tf.int32, [])
    made = [
        tf.train.exponential_decay(0.1, step, 4, 0.5), tf.train.cosine_decay(1.0, step, 6, 0.1),
        tf.train.polynomial_decay(1.0, step, 6, 0.1, 2),
        tf.train.piecewise_constant(step, [2, 5], [1.0, 0.5, 0.1]),
    ]  # fmt: skip
    yield np.array([run(tf, made, {step: number}) for number in range(8)])


def checkpoints(tf):
    w, count = tf.Variable(numbers(2), name="w"), tf.Variable(0, name="count")
    saver, session = tf.train.Saver(max_to_keep=2), tf.get_default_session()
    with tempfile.TemporaryDirectory() as folder:
        yield tf.train.latest_checkpoint(folder), tf.train.get_checkpoint_state(folder)
        tf.global_variables_initializer().run()
        paths = []
        for _ in range(3):
            run(tf, [count.assign_add(5), w.assign(w * 2)])
            paths.append(saver.save(session, f"{folder}/model.ckpt", count))
        state = tf.train.get_checkpoint_state(folder)
        yield [os.path.relpath(path, folder) for path in state.all_model_checkpoint_paths]
        yield state.model_checkpoint_path == tf.train.latest_checkpoint(folder) == paths[2]
        yield tf.train.list_variables(folder), tf.train.load_variable(paths[1], "w")
        with tf.Graph().as_default(), tf.Session() as other:
            renamed, longer = tf.Variable([0.0, 0.0]), tf.Variable([0.0] * 3)
            tf.train.Saver({"w": renamed}).restore(other, paths[1])
            yield renamed.eval(), raises(ValueError, tf.train.Saver().restore, other, paths[0])
            yield raises(tf.errors.NotFoundError, tf.train.Saver().restore, other, paths[1])
            wrong = tf.train.Saver({"w": longer})
            yield raises(tf.errors.InvalidArgumentError, wrong.restore, other, paths[1])
