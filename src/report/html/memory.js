// The chart of memory over time.
(({ page, charts: { uPlot } }) => {
  const { byId, bytes } = page;
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
  let chart = null;

  // The sum of curves that are given by the points at which they turn.
  function levels(times, { curves, end = Infinity }) {
    const sums = times.map(() => 0);
    for (const curve of curves) {
      let next = 0;
      times.forEach((time, index) => {
        while (next + 1 < curve.length && curve[next + 1][0] <= time) ++next;
        sums[index] += curve[next][1];
      });
    }
    return sums.map((sum, index) => (times[index] <= end ? sum : null));
  }

  function lines() {
    const { processes, sites } = page.report;
    const all = processes.charted.map(({ pid, history }, index) => ({
      label: `Pid ${pid}`, stroke: `--line-${index}`, curves: [history], end: history.at(-1)[0],
    }));
    // The watches of several processes start at different times, so their sites do not add up.
    for (const verdict of processes.count === 1 ? ["lost", "growing"] : []) {
      const curves = sites.filter((site) => site.verdict === verdict && page.leaks(site) && site.history?.length)
        .map((site) => site.history);
      if (curves.length > 0) all.push({ label: `In ${verdict} sites`, stroke: `--${verdict}`, curves });
    }
    return all;
  }

  // A line is the floor of each period, which a short peak does not raise. So the peak gets a point
  // of its own, and a band for the time that it lasted.
  function peakSeries(settings) {
    return { label: "Peak", stroke: colour("--growing"), points: { show: true, size: 9, fill: colour("--growing") }, ...settings };
  }

  function drawBand({ ctx, bbox, valToPos }, from, until) {
    const [left, right] = [from, until].map((time) => valToPos(time, "x", true));
    ctx.save();
    Object.assign(ctx, { fillStyle: colour("--growing"), globalAlpha: 0.15 });
    ctx.fillRect(left, bbox.top, Math.max(right - left, 2), bbox.height);
    ctx.restore();
  }

  // The library's legend hides a line at a click, and knows nothing of keys.
  function makeSwitch(label, index) {
    Object.assign(label, { tabIndex: 0, role: "button" }).dataset.key = label.textContent;
    label.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      chart.setSeries(index + 1, { show: !chart.series[index + 1].show });
    };
  }

  page.showMemory = () => {
    const drawn = lines();
    const { count, charted, peak } = page.report.processes;
    const all = drawn.flatMap((line) => line.curves.flatMap((curve) => curve.map(([time]) => time)));
    if (peak) all.push(peak.at);
    const times = [...new Set(all)].sort((one, other) => one - other);
    const switchedOff = new Set(chart?.series.filter((line) => !line.show).map((line) => line.label));
    const box = byId("memory");
    box.style.minHeight = `${box.offsetHeight}px`; // Or the page would jump while it is empty.
    chart?.destroy();
    chart = null;
    byId("memory-section").hidden = times.length < 2;
    if (times.length < 2) return;

    byId("memory-note").textContent = "A pid's line is its resident memory, without files or shared memory." +
      (charted.length < count ? ` These are the worst ${charted.length} of ${count}.` : "") +
      (peak ? ` The point is the peak of pid ${peak.pid}: ${bytes(peak.bytes)} resident in all.` : "");
    const [unit, length] = [["h", 3600], ["min", 60]].find(([, each]) => times.at(-1) >= 5 * each) ?? ["s", 1];
    const timeText = (time) => `${+time.toFixed(2)} ${unit}`;
    const rule = { stroke: colour("--rule"), width: 1 };
    const axis = { stroke: colour("--quiet"), grid: rule, ticks: rule };
    const orBlank = (format) => (_, value) => (value === null ? "" : format(value));
    const powersOfTwo = Array.from({ length: 60 }, (_, power) => 2 ** power);
    chart = new uPlot({
      width: box.clientWidth,
      height: 170,
      scales: { x: { time: false }, y: { range: (_, low, high) => [0, high * 1.05 || 1] } },
      hooks: { drawClear: peak ? [(plot) => drawBand(plot, peak.from / length, peak.until / length)] : [] },
      axes: [
        { ...axis, size: 32, values: (_, ticks) => ticks.map(timeText) },
        { ...axis, size: 76, incrs: powersOfTwo, values: (_, ticks) => ticks.map(bytes) },
      ],
      series: [
        { label: "Time", value: orBlank(timeText) },
        ...drawn.map(({ label, stroke }) => ({
          label, stroke: colour(stroke), width: 2, points: { show: false }, value: orBlank(bytes),
          show: !switchedOff.has(label),
        })),
        ...(peak ? [peakSeries({ value: orBlank(bytes), show: !switchedOff.has("Peak") })] : []),
      ],
    }, [
      times.map((time) => time / length),
      ...drawn.map((line) => levels(times, line)),
      ...(peak ? [times.map((time) => (time === peak.at ? peak.bytes : null))] : []),
    ], box);
    [...box.querySelectorAll(".u-series th")].slice(1).forEach(makeSwitch);
  };
})(globalThis);
