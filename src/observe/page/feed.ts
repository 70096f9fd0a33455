import { clip, count, printable } from '../../base/text.ts'
import type { TapLine } from '../report.ts'
import { byId, html } from './dom.ts'

const MAX_ROWS = 100

const cell = (className: string, text: string): HTMLElement => html('td', className, printable(clip(text, 200)))

function row(line: TapLine): HTMLElement {
  if ('missed' in line) {
    return html(
      'tr',
      '',
      ...['', '', '', `${count(line.missed, 'event')} came too fast to show`, ''].map((text) => cell('dim', text)),
    )
  }
  const { time, from, message, hex, outcomes } = line
  const chips = outcomes.map(({ name, kind, outcome }) =>
    html('span', `chip ${kind}`, kind === 'delivered' ? name : `${name}: ${outcome}`),
  )
  return html(
    'tr',
    '',
    cell('dim', new Date(time).toLocaleTimeString('en-GB')),
    cell('', message?.origin || from),
    cell(message ? '' : 'dim', message?.type ?? (hex ? 'malformed' : 'not read')),
    cell('payload', message?.payload ?? hex ?? ''),
    html('td', '', ...(chips.length > 0 ? chips : ['nobody'])),
  )
}

/** Shows the tap's lines, newest first, until the stream ends. */
export async function showFeed(body: NonNullable<Response['body']>): Promise<void> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader()
  const rows = byId('feed')
  let rest = ''
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split('\n')
    rest = lines.pop() ?? ''
    if (byId<HTMLInputElement>('pause').checked) continue
    for (const line of lines.filter(Boolean).slice(-MAX_ROWS)) rows.prepend(row(JSON.parse(line)))
    while (rows.childElementCount > MAX_ROWS) rows.lastElementChild?.remove()
  }
}
