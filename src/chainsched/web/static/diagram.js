// Arranges a chain's nodes with dagre, in a frame that zooms and pans.
//
// The nodes and labels are the page's own elements, which its updates keep fresh. Their places and
// the arrows are in a shadow tree, which those updates do not touch.

const READABLE = 0.7;
const LARGEST = 2.5;
const STEP = 1.3;
const MOST_NODES = 1000; // dagre recurses, and with a few thousand it runs out of stack
const FRAME = `
  <div part="tools">
    <button part="button" data-command="-" aria-label="Zoom out" title="Zoom out (-)">−</button>
    <button part="button" data-command="+" aria-label="Zoom in" title="Zoom in (+)">+</button>
    <button part="button" data-command="0" title="Show the whole chain (0)">Fit</button>
  </div>
  <div part="frame" tabindex="0" role="group" aria-label="Diagram: arrow keys pan, plus and minus zoom">
    <div part="extent"><div part="sheet"><svg part="arrows" aria-hidden="true"></svg><div></div></div></div>
  </div>`;

// By chain, since an update of the page may move a diagram's element, or replace it.
const views = new Map();
let dagre;

function layOut(nodes, ways, rankdir) {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir, nodesep: 28, edgesep: 18, ranksep: 34, marginx: 16, marginy: 16 });
  for (const { id, width, height } of nodes) graph.setNode(id, { width, height });
  for (const { from, to, kind, width, height } of ways) {
    graph.setEdge(from, to, { width, height, labelpos: "c", weight: kind === "next" ? 8 : 1 });
  }
  dagre.layout(graph);
  return graph;
}

// A line with round bends, and its head.
function arrow(points, kind) {
  const at = ({ x, y }) => `${x} ${y}`;
  const between = (a, b) => at({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map(
    (it, n) => `L${between(points[n], it)}Q${at(it)} ${between(it, points[n + 2])}`,
  );
  const [last, tip] = points.slice(-2);
  const angle = Math.atan2(last.y - tip.y, last.x - tip.x);
  const barb = (turn) => at({ x: tip.x + 9 * Math.cos(angle + turn), y: tip.y + 9 * Math.sin(angle + turn) });
  const line = `M${at(points[0])}${bends.join("")}L${at(tip)}`;
  return Object.entries({ line, head: `M${at(tip)}L${barb(0.4)}L${barb(-0.4)}z` }).map(([part, d]) => {
    const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
    path.setAttribute("d", d);
    path.part.add(part, kind);
    return path;
  });
}

class ChainDiagram extends HTMLElement {
  #frame;
  #sheet;
  #drawn; // what the layout was made from
  #size;
  #scale = 1;
  #sizes = new ResizeObserver(() => requestAnimationFrame(() => this.#draw()));

  async connectedCallback() {
    if (this.querySelectorAll(".node").length > MOST_NODES) return;
    dagre ??= await import("./dagre/dagre.esm.js");
    if (!this.shadowRoot) this.#build();
    this.#drawn = null;
    this.#draw();
  }

  #build() {
    this.attachShadow({ mode: "open" }).innerHTML = FRAME;
    this.attachInternals().states.add("drawn");
    this.#frame = this.shadowRoot.querySelector("[part=frame]");
    this.#sheet = this.shadowRoot.querySelector("[part=sheet]");
    const changes = { subtree: true, childList: true, attributes: true, characterData: true };
    new MutationObserver(() => this.#draw()).observe(this, changes);
    this.#sizes.observe(this);
    this.#listen();
  }

  // Layout

  #draw() {
    if (!this.clientWidth) return;
    const slots = this.#slots();
    const parts = [...this.children].map((it) => ({
      ...it.dataset, id: it.slot, width: it.offsetWidth, height: it.offsetHeight,
    }));
    const source = JSON.stringify([parts, this.clientWidth, this.querySelector(".here")?.slot]);
    if (source === this.#drawn) return;
    this.#drawn = source;

    // Names never reach dagre, which keeps its ids as the keys of plain objects.
    const nodes = parts.filter((it) => !it.kind);
    const ids = new Map(nodes.map((it) => [it.key, it.id]));
    const ways = parts.filter((it) => it.kind).map((it) => ({ ...it, from: ids.get(it.from), to: ids.get(it.to) }));
    let graph = layOut(nodes, ways, "TB");
    if (graph.graph().height < this.clientWidth) {
      const across = layOut(nodes, ways, "LR");
      if (across.graph().width * READABLE <= this.clientWidth) graph = across;
    }

    const place = ({ id, width, height }, { x = 0, y = 0 }) => {
      slots.get(id).style.translate = `${x - width / 2}px ${y - height / 2}px`;
    };
    for (const node of nodes) place(node, graph.node(node.id));
    for (const way of ways) place(way, graph.edge(way.from, way.to));
    const arrows = ways.flatMap((it) => arrow(graph.edge(it.from, it.to).points, it.kind));
    this.#sheet.firstChild.replaceChildren(...arrows);
    this.#size = graph.graph();
    this.#show(graph.node(this.querySelector(".here")?.slot ?? nodes[0].id));
  }

  // One slot for each child. Those that exist stay, so that a focused node keeps the focus.
  #slots() {
    const holder = this.#sheet.lastChild;
    while (holder.children.length < this.children.length) {
      holder.appendChild(document.createElement("slot")).part = "place";
    }
    return new Map([...holder.children].map((slot, n) => {
      slot.name = this.children[n]?.slot ?? "unused";
      return [slot.name, slot];
    }));
  }

  // View

  // As the user left it; or else the whole, if that can be read; or else its width, around `node`.
  #show(node) {
    const frame = this.#frame;
    const { width, height } = this.#size;
    const across = Math.min(1, frame.clientWidth / width);
    frame.style.height = `${Math.ceil(height * Math.max(across, READABLE))}px`; // up to its max-height
    const view = views.get(this.dataset.key);
    const scale = this.#whole >= READABLE ? this.#whole : Math.max(across, READABLE);
    this.#resize(view?.scale ?? scale);
    frame.scrollTo(view ?? { left: node.x * scale - frame.clientWidth / 2, top: node.y * scale - frame.clientHeight / 2 });
  }

  get #whole() {
    const { clientWidth, offsetHeight } = this.#frame;
    return Math.min(1, clientWidth / this.#size.width, offsetHeight / this.#size.height);
  }

  #resize(scale) {
    this.#scale = this.#sheet.style.scale = scale;
    this.#sheet.parentNode.style.width = `${Math.floor(this.#size.width * scale)}px`;
    this.#sheet.parentNode.style.height = `${Math.floor(this.#size.height * scale)}px`;
  }

  // What is at the point (x, y) of the window stays there.
  #zoom(factor, x, y) {
    const frame = this.#frame.getBoundingClientRect();
    x ??= frame.x + frame.width / 2;
    y ??= frame.y + frame.height / 2;
    const [old, before] = [this.#scale, this.#sheet.getBoundingClientRect()];
    this.#resize(Math.min(LARGEST, Math.max(this.#whole, old * factor)));
    const [grown, after] = [this.#scale / old, this.#sheet.getBoundingClientRect()];
    this.#frame.scrollBy(after.x + (x - before.x) * grown - x, after.y + (y - before.y) * grown - y);
    this.#remember();
  }

  #remember() {
    const { scrollLeft: left, scrollTop: top } = this.#frame;
    views.set(this.dataset.key, { scale: this.#scale, left, top });
  }

  // The wheel, one finger and the arrow keys pan by themselves, because the frame scrolls.
  #listen() {
    const frame = this.#frame;
    const on = (type, listener) => frame.addEventListener(type, listener, { passive: false });
    const command = (key) => {
      const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 0 }[key];
      if (factor !== undefined) this.#zoom(factor);
    };
    this.shadowRoot.addEventListener("click", ({ target }) => command(target.dataset.command));
    this.addEventListener("keydown", (it) => it.ctrlKey || it.metaKey || command(it.key));

    // Until the user takes over, the view follows the order and the window's width.
    let isSteered = false;
    for (const type of ["wheel", "pointerdown", "keydown"]) on(type, () => (isSteered = true));
    on("scroll", () => isSteered && this.#remember());

    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a pinch on a trackpad sets ctrlKey too
      event.preventDefault();
      this.#zoom(STEP ** Math.max(-1, Math.min(1, -event.deltaY / 30)), event.clientX, event.clientY);
    });

    let spread;
    for (const type of ["touchstart", "touchmove"]) {
      on(type, (event) => {
        const [a, b] = event.touches;
        if (!b) return;
        if (event.cancelable) event.preventDefault();
        const now = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
        if (type === "touchmove" && spread) {
          this.#zoom(now / spread, (a.clientX + b.clientX) / 2, (a.clientY + b.clientY) / 2);
        }
        spread = now;
      });
    }

    let dragged = null; // how far, since a press that was not on a scroll bar
    on("pointerdown", ({ target, offsetX, offsetY }) => {
      dragged = target === frame && (offsetX >= frame.clientWidth || offsetY >= frame.clientHeight) ? null : 0;
    });
    on("pointerleave", () => (dragged = null));
    on("pointermove", ({ pointerType, pointerId, buttons, movementX, movementY }) => {
      if (pointerType !== "mouse" || buttons !== 1 || dragged === null) return;
      frame.scrollBy(-movementX, -movementY);
      dragged += Math.hypot(movementX, movementY);
      if (dragged > 4) frame.setPointerCapture(pointerId); // so that a drag clicks no node
    });
  }
}

customElements.define("chain-diagram", ChainDiagram);
