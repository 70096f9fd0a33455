/** Runs the work for each key one piece at a time, in the order given. */
export class Turns<Key> {
  readonly #last = new Map<Key, Promise<unknown>>()

  run<Result>(key: Key, work: () => Result | PromiseLike<Result>): Promise<Result> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work)
    const ended: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#last.get(key) === ended && this.#last.delete(key))
    this.#last.set(key, ended)
    return result
  }
}
