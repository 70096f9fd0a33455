import { count, printable } from '../../base/text.ts'
import type { FeedPage, TapEvent } from '../report.ts'
import { byId, setText } from './dom.ts'
import { chipsOf, eventRow, noticeRow } from './feed-row.ts'
import { fill, holdsSelection } from './redraw.ts'

const MAX_ROWS = 200

interface FeedItem {
  /** Absent for a notice. */
  event?: TapEvent
  /** The messages that it stands for. */
  messages: number
  row: HTMLElement
}

/** The latest messages, newest first, one row for each. While the reader is on a row, or has paused, new rows are held back. */
export class FeedView {
  readonly #pause = byId<HTMLInputElement>('pause')
  #filter = ''
  #after: string | undefined
  /** Those on show, oldest first. */
  readonly #entries: FeedItem[] = []
  #held: FeedItem[] = []
  #lost = 0
  /** Ids start again when the relay's watching does. */
  readonly #byId = new Map<number, FeedItem>()

  constructor() {
    this.#pause.addEventListener('change', () => this.#draw())
    byId('feed').addEventListener('toggle', () => this.#draw(), { capture: true })
    byId('feed').addEventListener('keydown', ({ key }) => key === 'Escape' && this.#leaveRow())
    byId('whole').addEventListener('close', () => this.#leaveRow())
  }

  /** The relay filters, so that its cap counts only what is wanted. It also gives a new filter its earlier rows. */
  nextRoute(): string {
    const query = new URLSearchParams()
    for (const name of ['type', 'origin', 'channel']) {
      const wanted = byId<HTMLInputElement>(`only-${name}`).value.trim()
      if (wanted) query.set(name, wanted)
    }
    if (String(query) !== this.#filter) {
      for (const entry of [...this.#entries.splice(0), ...this.#held.splice(0)]) this.#forget(entry)
      this.#filter = String(query)
      this.#after = undefined
      this.#lost = 0
    }
    if (this.#after) query.set('after', this.#after)
    return `feed?${query}`
  }

  add({ next, interrupted, lines }: FeedPage): void {
    this.#after = next
    if (interrupted) {
      this.#byId.clear()
      this.#hold({
        messages: 0,
        row: noticeRow('The relay restarted or was not being watched, so messages may be missing here'),
      })
    }
    for (const line of lines) {
      if ('missed' in line) {
        const text = `${count(line.missed, 'more message')} came too fast to show. A filter leaves more room for the rest`
        this.#hold({ messages: line.missed, row: noticeRow(text) })
      } else this.#addEvent(line)
    }
    this.#draw()
  }

  #addEvent(line: TapEvent): void {
    const { event, row } = this.#byId.get(line.id) ?? {}
    if (event) {
      const ends = new Map(line.outcomes.map((outcome) => [outcome.name, outcome]))
      const others = event.outcomes.filter(({ name }) => !ends.has(name))
      event.outcomes = [...others, ...ends.values()]
      fill(row?.lastElementChild as HTMLElement, chipsOf(event))
    } else if (!line.update || line.outcomes.some(({ kind }) => kind === 'dropped')) {
      const entry = { event: line, messages: 1, row: eventRow(line) }
      this.#byId.set(line.id, entry)
      this.#hold(entry)
    }
  }

  #hold(entry: FeedItem): void {
    this.#held.push(entry)
    if (this.#held.length <= MAX_ROWS) return
    const oldest = this.#held.shift() as FeedItem
    this.#lost += oldest.messages
    this.#forget(oldest)
  }

  #forget(entry: FeedItem): void {
    entry.row.remove()
    if (entry.event && this.#byId.get(entry.event.id) === entry) this.#byId.delete(entry.event.id)
  }

  #leaveRow(): void {
    for (const fold of Array.from(byId('feed').querySelectorAll('details'))) fold.open = false
    byId('feed').querySelector<HTMLElement>(':focus')?.blur()
    this.#draw()
  }

  #whyEmpty(): string {
    const wanted = Array.from(new URLSearchParams(this.#filter), ([name, value]) => `the ${name} "${value}"`)
    if (wanted.length === 0) return 'No message has passed since the page was opened.'
    const hint = 'A filter takes the whole name, in its own case. New messages that match will show here.'
    return printable(`None of the latest messages has ${wanted.join(' and ')}. ${hint}`)
  }

  #draw(): void {
    const feed = byId('feed')
    const isReading =
      byId<HTMLDialogElement>('whole').open || holdsSelection(feed) || !!feed.querySelector('[open], :focus-visible')
    setText('feed-empty', this.#entries.length + this.#held.length === 0 ? this.#whyEmpty() : '')
    const paused = this.#pause.checked || isReading
    const waiting = this.#held.reduce((sum, { messages }) => sum + messages, this.#lost)
    const lost = this.#lost > 0 ? `, of which the oldest ${this.#lost} will not be shown` : ''
    setText(
      'held',
      paused ? `${isReading ? 'Paused while you are on a row: ' : ''}${count(waiting, 'new message')}${lost}` : '',
    )
    if (paused) return
    if (this.#lost > 0)
      this.#held.unshift({ messages: 0, row: noticeRow(`${count(this.#lost, 'message')} passed unshown`) })
    for (const { row } of this.#held) feed.prepend(row)
    this.#entries.push(...this.#held)
    for (const entry of this.#entries.splice(0, Math.max(0, this.#entries.length - MAX_ROWS - 1))) this.#forget(entry)
    this.#held = []
    this.#lost = 0
  }
}
