/** First in, first out, with access by index. `Array.shift` would move thousands of items each time. */
export class Queue<Item> {
  #items: (Item | undefined)[] = []
  #first = 0

  get size(): number {
    return this.#items.length - this.#first
  }

  at(index: number): Item | undefined {
    return this.#items[this.#first + index]
  }

  push(item: Item): void {
    this.#items.push(item)
  }

  pop(): Item | undefined {
    return this.size > 0 ? this.#items.pop() : undefined
  }

  shift(): Item | undefined {
    if (this.size === 0) return undefined
    const item = this.#items[this.#first]
    this.#items[this.#first++] = undefined
    if (this.#first > this.size) {
      this.#items = this.#items.slice(this.#first)
      this.#first = 0
    }
    return item
  }

  /** The index of the first item that passes, given that all after it do. It is `size` if none does. */
  search(passes: (item: Item) => boolean): number {
    let [low, high] = [0, this.size]
    while (low < high) {
      const middle = (low + high) >> 1
      if (passes(this.at(middle) as Item)) high = middle
      else low = middle + 1
    }
    return low
  }

  toArray(): Item[] {
    return this.#items.slice(this.#first) as Item[]
  }
}
