import { encodedSize, MAX_MESSAGE_BYTES, Message } from '../message/message.ts'
import { EVERYONE, NO_HANDLER, packAddressed, REPLY, REQUEST } from '../message/reserved.ts'
import { labelled } from '../relay/envelope.ts'
import type { Observer, Router } from '../relay/router.ts'

/** A publish-only member is among the others' `members()`, but never sees their requests. This answers for it. */
export function standIn(router: Router): Observer {
  return {
    takesBursts: true,
    routed({ channel, label }, deliveries) {
      if (label?.message.type !== REQUEST || !label.addressed) return
      const { to: asked, type, id } = label.addressed
      const reply = packAddressed({ to: label.message.origin, type, id, error: NO_HANDLER, payload: '' })
      for (const { to, outcome } of deliveries) {
        if (outcome !== 'publish-only' || (asked !== to.name && asked !== EVERYONE)) continue
        const message = new Message(REPLY, to.name, reply)
        if (encodedSize(message) <= MAX_MESSAGE_BYTES)
          process.nextTick(() => router.route(labelled(channel, message.encode(), to)))
      }
    },
  }
}
