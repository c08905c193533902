// Brings the page in line with a newly built one by changing only what differs, so that focus,
// selected text, an opened alert and a chart's zoom all outlive each refresh.

function patchChildren(shown, wanted) {
  wanted.forEach((node, i) => {
    const old = shown.childNodes[i];
    if (old) patch(old, node);
    else shown.append(node);
  });
  while (shown.childNodes.length > wanted.length) discard(shown.lastChild).remove();
}

const isChart = (node) => Boolean(node.figure);
const identity = (node) => [node.nodeName, node.dataset?.key, isChart(node) && node.ariaLabel].join();

function patch(old, node) {
  if (identity(old) !== identity(node)) return discard(old).replaceWith(node);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
  } else if (isChart(old)) {
    old.figure = node.figure;
    old.style.height = node.style.height;
  } else {
    patchAttributes(old, node);
    patchChildren(old, [...node.childNodes]);
  }
}

function patchAttributes(old, node) {
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.type === "range" && !old.matches(":active")) old.value = node.value;
}

// Plotly listens to the window for each chart, which would keep every one for ever.
function discard(node) {
  for (const each of [node, ...(node.querySelectorAll?.(".chart") ?? [])]) {
    if (isChart(each)) Plotly.purge(each);
  }
  return node;
}
