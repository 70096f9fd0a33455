import { clip, printable } from '../../base/text.ts'
import { senderOf } from '../event-text.ts'
import type { TapEvent } from '../report.ts'
import { byId, folded, html, setText } from './dom.ts'

type Outcome = TapEvent['outcomes'][number]

const SHORT_TEXT = 120
/** More receivers than this with one outcome are counted, and named on request. */
const FEW_NAMES = 4
const KINDS: Outcome['kind'][] = ['dropped', 'queued', 'delivered', 'skipped']

/** Line breaks and tabs are layout. Any other control character is spelt out. */
const asSent = (text: string): string =>
  text.replace(/[^\t\n]+/g, (run: string, at: number) =>
    printable(text[at + run.length] === '\n' ? run.replace(/\r$/, '') : run),
  )

/** A long text is a button, which shows the whole of it over the page. */
function textCell(className: string, text: string): HTMLElement {
  if (text.length <= SHORT_TEXT && !text.includes('\n')) return html('td', className, asSent(text))
  const button = html('button', '', printable(clip(text.replace(/\s+/g, ' '), SHORT_TEXT)))
  button.addEventListener('click', () => {
    setText('whole-text', asSent(text))
    byId<HTMLDialogElement>('whole').showModal()
  })
  return html('td', className, button)
}

export function chipsOf({ outcomes, refused }: TapEvent): HTMLElement[] {
  if (refused) return [html('span', 'chip dropped', `refused: ${refused}`)]
  if (outcomes.length === 0) return [html('span', '', 'nobody')]
  const sorted = outcomes.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind))
  return [...new Set(sorted.map(({ outcome }) => outcome))].flatMap((outcome) => {
    const alike = sorted.filter((each) => each.outcome === outcome)
    const className = `chip ${alike[0]?.kind}`
    const names = alike.map(({ name }) => name)
    if (names.length <= FEW_NAMES)
      return names.map((name) => html('span', className, printable(outcome === 'sent' ? name : `${name}: ${outcome}`)))
    const summary = `${names.length} ${outcome === 'sent' ? 'written' : outcome}`
    return Object.assign(folded(outcome, summary, html('p', '', printable(names.join(', ')))), { className })
  })
}

export function eventRow(event: TapEvent): HTMLElement {
  const { time, channel, message, hex } = event
  return html(
    'tr',
    '',
    html('td', 'dim', new Date(time).toLocaleTimeString('en-GB')),
    html('td', 'sender', printable(senderOf(event))),
    html('td', 'dim', printable(channel)),
    textCell(message ? 'type' : 'type dim', message?.type ?? (hex ? 'malformed' : 'not read')),
    textCell('payload', message?.payload ?? hex ?? ''),
    html('td', 'receivers', ...chipsOf(event)),
  )
}

export function noticeRow(text: string): HTMLElement {
  const cell = html('td', 'dim', text) as HTMLTableCellElement
  cell.colSpan = 6
  return html('tr', '', cell)
}
