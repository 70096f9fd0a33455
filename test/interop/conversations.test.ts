import { testConversations } from '../support/conversation.ts'
import { javaMembers } from './java-members.ts'

testConversations(javaMembers())
