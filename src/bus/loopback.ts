import type { Logger } from '../base/logger.ts'
import { Message } from '../message/message.ts'
import { Answering, type RequestHandler } from './answering.ts'
import { Asking } from './asking.ts'

/** Asks a member's own handler, with the errors and the timeout that asking another would have. */
export function loopback(serverId: string, handler: RequestHandler | undefined, logger: Logger): Asking {
  const answering = new Answering((reply) => {
    asking.settle(serverId, reply)
    return 'sent'
  }, logger)
  const asking: Asking = new Asking({
    connected: true,
    request: ({ type, payload, id }) => {
      queueMicrotask(() => answering.answer(new Message(type, serverId, payload), id, handler))
      return 'sent'
    },
  })
  return asking
}
