//! Where every request to this node arrives, from another or from itself.

use std::sync::Arc;

use super::state::Member;
use crate::cluster::catalog::{Catalog, NodeId};
use crate::cluster::net::{Answer, Request, Response};

impl Member {
    pub(super) async fn serve(self: &Arc<Member>, from: NodeId, request: Request) -> Response {
        match request {
            Request::Letter(group, to, letter) => {
                match self.group(group).filter(|it| it.id == to) {
                    Some(group) => Response::Receipt(group.receive(letter).await),
                    None => Response::Receipt(None),
                }
            }
            Request::Ask(group, schema, question) => {
                Response::Answer(self.answer(from, group, schema, question).await)
            }
            Request::Catalog => Response::Catalog(Catalog::clone(&self.catalog())),
            Request::NextPage(cursor) => Response::Page(self.next_page(cursor).await),
            Request::CloseCursor(cursor) => {
                self.cursors.close(cursor);
                Response::Answer(Answer::Done)
            }
            Request::Draw(tap) => Response::Drawn(self.taps.draw(tap).await),
            Request::CloseTap(tap) => {
                self.taps.close(tap);
                Response::Answer(Answer::Done)
            }
            Request::Relay(to, request) => match self.peers.link(to) {
                Some(link) => link.call(&request).await.unwrap_or(Response::Lost),
                None => Response::Lost,
            },
            Request::Report(_) => Response::Lost,
        }
    }
}
