// What the parts of the page share. Each part adds its `show` here, and page.js calls them.
globalThis.page = {
  report: null,
  words: "", // Of the search, in lower case.
  foundFrames: [],

  byId: (id) => document.getElementById(id),

  // Names come from the target, so they only ever become text nodes.
  element(tag, className, ...children) {
    const node = document.createElement(tag);
    node.className = className;
    for (const child of children) node.append(child);
    return node;
  },

  // One that is drawn again keeps the focus by its key.
  button(key, className, label, onclick) {
    const node = globalThis.page.element("button", className, label);
    node.dataset.key = key;
    return Object.assign(node, { type: "button", onclick });
  },

  keepingFocus(draw) {
    const { key } = document.activeElement?.dataset ?? {};
    draw();
    if (key === undefined) return;
    const same = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);
    same?.focus({ preventScroll: true });
  },

  bytes(amount) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let unit = 0;
    for (; Math.abs(amount) >= 1023.5 && unit + 1 < units.length; ++unit) amount /= 1024;
    return `${amount.toFixed(unit === 0 || Math.abs(amount) >= 99.95 ? 0 : 1)} ${units[unit]}`;
  },

  leaks: (site) => (site.verdict === "lost" || site.verdict === "growing") && !site.suppressed,

  matches: (text) => text.toLowerCase().includes(globalThis.page.words),

  isFound(site) {
    const { words, foundFrames, matches } = globalThis.page;
    return !words || site.stack.some((frame) => foundFrames[frame]) || matches(site.holder ?? "") ||
      site.pids.some((pid) => `${pid}` === words);
  },
};
