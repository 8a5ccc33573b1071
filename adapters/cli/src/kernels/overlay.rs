//! Adds spans to a trace's frames as regions, so that they are measured and shown as any other.

use std::io;

use smitap_regions::frame::{Frame, Mark, MarkKind, RegionTrack};

use super::edges::Edges;

pub struct Overlay<'a> {
    /// The spans, each with the number of its track as its name.
    edges: Edges<'a>,
    /// The tracks, until the first frame has brought them.
    tracks: Vec<RegionTrack>,
    /// For each track, its open calls.
    open: Vec<u64>,
    /// Whether the trace's own regions stay. Their tracks then follow these.
    keeps_own: bool,
}

impl<'a> Overlay<'a> {
    pub fn new(tracks: Vec<RegionTrack>, edges: Edges<'a>, keeps_own: bool) -> Self {
        Self { edges, open: vec![0; tracks.len()], tracks, keeps_own }
    }

    /// Visits the trace's next frame, with the additions.
    pub fn show(&mut self, frame: &Frame, visit: impl FnOnce(&Frame)) -> io::Result<()> {
        let (mut tracks, mut marks, mut digest) = (Vec::new(), Vec::new(), frame.digest.cloned());
        if !frame.trailing {
            tracks = std::mem::take(&mut self.tracks);
            while let Some(edge) = self.edges.next_until(frame.time_ns)? {
                let open = &mut self.open[edge.span.name as usize];
                *open = if edge.is_begin { *open + 1 } else { *open - 1 };
                let kind = match (edge.is_begin, *open) {
                    (true, 1) => MarkKind::Begin,
                    (true, _) => MarkKind::Joined(1),
                    (false, 0) => MarkKind::End,
                    (false, _) => continue,
                };
                marks.push(Mark { time_ns: edge.time_ns, region: edge.span.name, kind });
            }
        }
        if self.keeps_own {
            let moved = |track: u32| track.saturating_add(self.open.len() as u32);
            tracks.extend_from_slice(frame.new_regions);
            marks.extend(frame.marks.iter().map(|&mark| Mark { region: moved(mark.region), ..mark }));
            digest
                .iter_mut()
                .flat_map(|digest| &mut digest.regions)
                .for_each(|own| own.track = moved(own.track));
        } else if let Some(digest) = &mut digest {
            digest.regions.clear();
            digest.paths.clear();
        }
        visit(&Frame { new_regions: &tracks, marks: &marks, digest: digest.as_ref(), ..*frame });
        Ok(())
    }
}
