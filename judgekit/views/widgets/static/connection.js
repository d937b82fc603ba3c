// The line to the kernel: one request at a time, in the order in which things were done.

const PATIENCE_MS = 2000;

export class Connection {
  screen = null;
  problem = null;
  stalled = false;
  #tasks = [];
  #edits = new Map();
  #request = null;
  #timer = null;

  constructor(model, onChange) {
    this.model = model;
    this.onChange = onChange;
    model.on("msg:custom", (reply) => this.#receive(reply));
  }

  get busy() {
    return this.#request !== null;
  }

  /** The form on screen, with the edits that the kernel does not have yet. */
  get form() {
    const here = [...this.#edits.values()].filter(({ place }) => place === this.screen.place);
    return { ...this.screen.form, ...Object.fromEntries(here.map((e) => [e.field, e.value])) };
  }

  /** Edits go with every request until one succeeds, so a failed save loses none. */
  edit(field, value) {
    const { place } = this.screen;
    this.#edits.set(`${place} ${field}`, { place, field, value });
  }

  sendEdits() {
    this.#tasks.push(() => this.#edits.size && this.send({}));
    this.#work();
  }

  /** Run a task once earlier ones are answered, so that a key acts on the screen that is due. */
  whenReady(task) {
    // Keys pressed at a frozen screen would land on cases that nobody has read.
    if (!this.stalled) this.#tasks.push(task);
    this.#work();
  }

  send(request) {
    this.#request = { ...request, id: Math.random(), edits: [...this.#edits.values()] };
    this.#timer = setTimeout(() => {
      this.stalled = true;
      this.onChange();
    }, PATIENCE_MS);
    this.model.send(this.#request);
  }

  #work() {
    while (!this.busy && this.#tasks.length) this.#tasks.shift()();
  }

  #receive({ id, problem, screen }) {
    // A reply to another view of the same widget also moves this one.
    this.screen = screen;
    if (id === this.#request?.id) {
      if (problem) this.#tasks = [];
      else this.#forget(this.#request.edits);
      // Saving a note says nothing about the choice that could not be saved.
      if (problem || this.#request.action) this.problem = problem;
      clearTimeout(this.#timer);
      this.#request = null;
      this.stalled = false;
    }
    this.onChange();
    this.#work();
  }

  #forget(saved) {
    for (const [key, edit] of this.#edits) {
      if (saved.includes(edit)) this.#edits.delete(key);
    }
  }
}
