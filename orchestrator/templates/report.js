"use strict";

const rows = [...document.querySelectorAll("main > details")];
const search = document.getElementById("search");
const buttons = [...document.querySelectorAll("nav button")];
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
let texts;

// backlot escaped the details when it wrote them; they wait in a comment until they are needed.
function inflate(row) {
  const waiting = row.lastChild;
  if (waiting.nodeType !== Node.COMMENT_NODE) return;
  waiting.remove();
  row.insertAdjacentHTML("beforeend", waiting.data);
}

function filter() {
  texts ??= rows.map((row) => row.firstElementChild.textContent.toLowerCase());
  const words = search.value.toLowerCase().split(/\s+/);
  const statuses = buttons.filter(isPressed).map((button) => button.dataset.status);
  let shown = 0;
  rows.forEach((row, index) => {
    const hasStatus = statuses.length === 0 || statuses.includes(row.dataset.status);
    row.hidden = !(hasStatus && words.every((word) => texts[index].includes(word)));
    if (!row.hidden) shown += 1;
  });
  document.getElementById("shown").value = shown === rows.length ? "" : `${shown} of ${rows.length}`;
}

function clearFilters() {
  search.value = "";
  buttons.forEach((button) => button.setAttribute("aria-pressed", "false"));
  filter();
}

function move(by) {
  const visible = rows.filter((row) => !row.hidden);
  const current = visible.indexOf(document.activeElement.closest("main > details"));
  visible[current < 0 ? 0 : current + by]?.firstElementChild.focus();
}

function reveal(hash) {
  const row = rows.find((row) => `#${encodeURI(row.id)}` === hash);
  if (!row) return;
  if (row.hidden) clearFilters();
  inflate(row);
  row.open = true;
  row.firstElementChild.focus();
  row.scrollIntoView();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const actions = event.target === search
    ? { Enter: () => move(1), ArrowDown: () => move(1), Escape: clearFilters }
    : { "/": () => search.focus(), j: () => move(1), k: () => move(-1), Escape: clearFilters };
  if (Object.hasOwn(actions, event.key)) {
    event.preventDefault();
    actions[event.key]();
  }
});
// `toggle` does not bubble.
document.addEventListener("toggle", (event) => inflate(event.target), true);
search.addEventListener("input", filter);
for (const button of buttons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(!isPressed(button)));
    filter();
  });
}
window.addEventListener("hashchange", () => reveal(location.hash));

document.getElementById("controls").hidden = false;
reveal(location.hash);
