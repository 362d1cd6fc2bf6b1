//! The plan of a matmul or a convolution in words, for `explain`.

use isa::ElementType;
use traces::text::{bytes, counted};
use vertices::cost::{ConvMethod, ConvVertex};

use super::conv_plan::reduction_stages;
use super::matmul::MatMulPlan;
use crate::program::{BATCH, K, Matrix, Spatial};

impl MatMulPlan {
    /// The plan in words, with a line for each of its parts. `operands` are what to call the left and the right one.
    pub fn describe(&self, operands: [&str; 2]) -> String {
        let (split, ConvVertex { method, input, partials, .. }) = (self.split, self.vertex);
        let [streamed, weights] = if split.swapped { [operands[1], operands[0]] } else { operands };
        let size = |matrix, ty: ElementType| bytes(split.block_elements(matrix) * ty.size() as u64);
        let source = |matrix: Matrix| match split.tiles()[matrix.shared_axis()] {
            1 => "which it holds".to_owned(),
            tiles => format!("which {} share", counted(tiles, "tile")),
        };
        let [whole, over_tiles] =
            split.spatial.map_or_else(|| self.matrices(), |spatial| self.convolution(&spatial));
        let loads = if matches!(method, ConvMethod::Hmac | ConvMethod::Vmac) {
            "reads"
        } else {
            "loads its AMP units with"
        };
        let depth = split.tiles()[K];
        let mut lines = vec![
            format!("{whole} in {input}, with {partials} partials and `{weights}` as the weights"),
            format!("Over tiles: {over_tiles}"),
            format!("In time: {}", self.describe_steps(streamed)),
            format!(
                "Weights: a tile {loads} {} of `{weights}`, {}",
                size(split.weights(), input),
                source(split.weights())
            ),
            format!(
                "Streamed: {} of `{streamed}` go past them, {}",
                size(split.streamed(), input),
                source(split.streamed())
            ),
            match reduction_stages(depth).count() as u64 {
                0 => format!("Partials: {}, which need no reduction", size(Matrix::Product, partials)),
                stages => format!(
                    "Partials: {}, which {} sum in {}",
                    size(Matrix::Product, partials),
                    counted(depth, "tile"),
                    counted(stages, "stage")
                ),
            },
        ];
        lines.extend(split.spatial.map(|spatial| format!("Transforms: {}", self.transforms(&spatial))));
        let surcharge = counted(self.surcharge, "cycle");
        lines.extend(match (self.surcharge, split.spatial) {
            (0, None) if split.swapped => {
                Some("Choice: poplin prefers `a` as the weights, even where `b` is faster".into())
            }
            (0, None) => Some("Choice: on one tile, either operand may be the weights".into()),
            (_, None) => {
                Some(format!("Choice: it won despite poplin's surcharge of {surcharge}, which is not spent"))
            }
            (0, Some(_)) => None,
            (_, Some(_)) => {
                Some(format!("Choice: it won with an allowance of {surcharge} to rearrange its tensors"))
            }
        });
        lines.join("\n")
    }

    /// The whole multiply, and its split over the tiles.
    fn matrices(&self) -> [String; 2] {
        let product = |[batch, m, k, n]: [u64; 4]| {
            let batch = if self.extents[BATCH] > 1 { format!("{batch} x ") } else { String::new() };
            format!("{batch}[{m}, {k}] @ [{k}, {n}]")
        };
        let [batch, m, k, n] = self.split.tiles();
        let (tiles, block) = (counted(batch * m * k * n, "tile"), product(self.split.block));
        [product(self.extents), format!("batch {batch} x m {m} x k {k} x n {n} = {tiles}, each with {block}")]
    }

    /// The whole convolution, and its split over the tiles.
    fn convolution(&self, spatial: &Spatial) -> [String; 2] {
        let first = spatial
            .axes
            .iter()
            .position(|axis| axis.input.max(axis.kernel).max(axis.output) > 1)
            .unwrap_or(2);
        let listed =
            |extents: [u64; 3]| Vec::from_iter(extents[first..].iter().map(u64::to_string)).join("x");
        let sizes = |[groups, batch, inputs, outputs]: [u64; 4], field, kernel| {
            let (field, kernel) = (listed(field), listed(kernel));
            format!(
                "groups {groups}, batch {batch}, field {field}, kernel {kernel}, channels {inputs} in and {outputs} out"
            )
        };
        let (split, field, kernel) = (self.split, spatial.field, spatial.kernel);
        let parts = sizes(
            std::array::from_fn(|axis| split.slice[axis].div_ceil(split.block[axis])),
            field.parts(),
            kernel.parts(),
        );
        let tiles = counted(split.tiles().iter().product(), "tile");
        [
            format!("A convolution ({})", sizes(self.extents, field.whole, kernel.whole)),
            format!("{parts} = {tiles}, each with {}", sizes(split.block, field.block, kernel.block)),
        ]
    }

    fn transforms(&self, spatial: &Spatial) -> String {
        let expanded = ["depth", "height", "width"].into_iter().zip(spatial.expanded).filter(|pair| pair.1);
        let mut all: Vec<String> = expanded.map(|(axis, _)| format!("the {axis} is expanded")).collect();
        all.extend(self.split.swapped.then(|| "the operands are swapped".to_owned()));
        if let ConvMethod::AmpWindows { rows, groups } = self.vertex.method {
            all.extend((groups > 1).then(|| format!("{groups} groups are combined")));
            all.extend((rows > 1).then(|| format!("{rows} kernel rows share a block of weights")));
        }
        if all.is_empty() { "none".to_owned() } else { all.join(", ") }
    }

    fn describe_steps(&self, streamed: &str) -> String {
        let steps = counted(self.windows().count() as u64, "step");
        let Some(axis) = self.serial_axis() else { return steps };
        let kept = if self.keeps_streamed { format!(", which keep `{streamed}`") } else { String::new() };
        let axes = match self.split.spatial {
            None => ["the batch", "m", "k", "n"],
            Some(_) => ["the groups", "the batch", "the input channels", "the output channels"],
        };
        format!("{steps} along {}{kept}", axes[axis])
    }
}
