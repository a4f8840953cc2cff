// Takes a report in, and has the parts show it. A served page does so again as the watch goes on.
(({ page }) => {
  const { byId } = page;

  function take(data) {
    const frames = data.frames.map(([name, text, whole, source, isPlumbing]) => ({ name, text, whole, source, isPlumbing }));
    // Holders are drawn as stacks are, so their names follow the frames.
    const holders = data.holders.sites.map((site) => ({ ...site, stack: site.stack.map((at) => at + frames.length) }));
    for (const name of data.holders.names) frames.push({ name, text: name, whole: name });
    page.report = { ...data, frames, holders };
    byId("search").hidden = frames.length + data.summary.tables.length + data.summary.holders.length === 0;
    page.keepingFocus(page.showMemory);
    showWhatIsFound();
  }

  function showWhatIsFound() {
    const { frames } = page.report;
    page.words = byId("search").value.trim().toLowerCase();
    page.foundFrames = page.words ? frames.map(({ text, whole }) => page.matches(`${text}\n${whole}`)) : [];
    page.keepingFocus(() => {
      page.showOverview();
      page.showFindings();
      page.showFlame();
    });
  }

  function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    if (page.report) page.showMemory();
  }

  function tell(status) {
    if (byId("status").textContent !== status) byId("status").textContent = status;
  }

  // The server holds each request until it has news. So one is waiting when the watch ends, even in
  // a hidden tab, whose timers the browser slows down. Such a tab asks for the end alone.
  async function follow() {
    const RETRY_MILLISECONDS = 2000;
    let request = null;
    document.addEventListener("visibilitychange", () => request.abort());
    tell("Following the watch");
    while (page.report.follows) {
      request = new AbortController();
      try {
        const answer = await fetch(document.hidden ? "page/last.json" : "page/next.json", { signal: request.signal });
        const data = await answer.json();
        // Text that is being copied would vanish.
        if (!data.follows || getSelection().isCollapsed) take(data);
        tell(data.follows ? "Following the watch" : "The watch has ended");
      } catch {
        if (request.signal.aborted) continue;
        tell("heapspy does not answer, so this is out of date");
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
    }
  }

  byId("search").oninput = () => {
    page.resetZoom();
    showWhatIsFound();
  };
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  setTheme(prefersDark.matches);
  take(JSON.parse(byId("data").textContent));

  let width = byId("summary").clientWidth;
  new ResizeObserver(() => {
    if (width === byId("summary").clientWidth) return;
    width = byId("summary").clientWidth;
    requestAnimationFrame(() => {
      page.showMemory();
      page.showFlame();
    });
  }).observe(byId("summary"));
  // A served page that has been saved has no server.
  if (page.report.follows && location.protocol !== "file:") follow();
})(globalThis);
