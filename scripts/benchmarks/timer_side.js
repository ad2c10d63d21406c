// The work of timer_side.py and game_side.py, done with Node's own timers: node timer_side.js WORK JOBS SECONDS
const [work, jobs, seconds] = process.argv.slice(2).map((word, index) => (index ? Number(word) : word));
const delays = (low, high) => Array.from({ length: jobs }, () => Math.ceil(1000 * (low + Math.random() * (high - low))));
const breathe = () => new Promise((done) => setTimeout(done, 1));
const cpu = () => process.cpuUsage().user + process.cpuUsage().system;
const nothing = () => {};

function countdown(left) {
  let count;
  const done = new Promise((resolve) => (count = () => --left || resolve()));
  return [count, done];
}

async function cost(operations, action) {
  const started = cpu();
  await action();
  return (cpu() - started) / operations;
}

const works = {
  fire() {
    const [waits, [count, done]] = [delays(0, seconds), countdown(jobs)];
    return cost(jobs, () => (waits.forEach((wait) => setTimeout(count, wait)), done));
  },
  memory() {
    const [waits, before] = [delays(600, 600 + seconds), process.memoryUsage.rss()];
    waits.forEach((wait) => setTimeout(nothing, wait));
    return (process.memoryUsage.rss() - before) / jobs;
  },
  cancel() {
    const waits = delays(60, 60 + seconds);
    return cost(jobs * 10, async () => {
      for (let round = 0; round < 10; round++, await breathe())
        waits.map((wait) => setTimeout(nothing, wait)).forEach((handle) => clearTimeout(handle));
    });
  },
  postpone() {
    const handles = delays(60, 60).map((wait) => setTimeout(nothing, wait));
    return cost(jobs * 50, async () => {
      for (let round = 0; round < 50; round++, await breathe()) handles.forEach((handle) => handle.refresh());
    });
  },
  repeat() {
    const runs = Math.round((jobs * seconds) / 0.25);
    const [count, done] = countdown(runs);
    delays(0, 0.25).forEach((first) => setTimeout(() => (count(), setInterval(count, 250)), first));
    return cost(runs, () => done);
  },
  async game() {
    const waits = delays(0.2, 0.8);
    const sleep = (span) => new Promise((done) => setTimeout(done, 1000 * span));
    let actions = 0;
    const after = (keys, key, wait, fn) => {
      clearTimeout(keys.get(key));
      keys.set(key, setTimeout(fn, wait, keys));
    };
    const act = (keys) => {
      after(keys, "act", waits[actions++ % jobs], act);
      after(keys, "buff", 5000, nothing);
    };
    waits.forEach((wait) => after(new Map(), "act", wait - 200, act));
    await sleep(Math.min(seconds, 1));
    const before = actions;
    return (await cost(1, () => sleep(seconds))) / Math.max(actions - before, 1);
  },
};

Promise.resolve(works[work]()).then((figure) => {
  console.log(JSON.stringify({ cost: figure }));
  process.exit();
});
