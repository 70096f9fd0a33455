import { duration, printable } from '../../base/text.ts'
import { localTime } from '../event-text.ts'
import type { Status } from '../report.ts'
import { byId, setText } from './dom.ts'
import { drawDrops } from './drops.ts'
import { FeedView } from './feed.ts'
import { drawFindings } from './findings.ts'
import { NetworkView } from './network.ts'
import { drawRates } from './rates.ts'
import { drawRecovery } from './recovery.ts'
import { keepingPlace } from './redraw.ts'

/** All that the page shows of the network. It is made at the first answer to a token, and removed when that token ends. */
export class Dashboard {
  readonly feed: FeedView
  readonly #network: NetworkView

  constructor() {
    document.body.append(byId<HTMLTemplateElement>('dashboard').content.cloneNode(true))
    this.feed = new FeedView()
    this.#network = new NetworkView()
  }

  show(status: Status): void {
    const { channels, started, outbox } = status
    // While it lasts, the doctor tells of it.
    const fault = outbox?.role === 'down' ? undefined : outbox?.lastError
    keepingPlace(() => {
      setText('channels', channels.join(', '))
      setText('started', `${localTime(started.time)}, ${duration(started.msAgo)} ago`)
      const over = fault && `The outbox's last error is over. At ${localTime(fault.time)}: ${fault.cause}`
      setText('outbox-error', printable(over ?? ''))
      this.#network.show(status)
      drawRates(status)
      drawDrops(status)
      drawRecovery(status)
      drawFindings(status)
    })
  }

  remove(): void {
    document.querySelector('main')?.remove()
    for (const id of ['channels', 'faults', 'blocked']) setText(id, '')
  }
}
